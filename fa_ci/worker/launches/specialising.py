"""Stands in for Triton's compiler. Triton's own JIT still chooses the types and constants of each launch."""

from __future__ import annotations

import os
import tempfile
import traceback
from collections.abc import Mapping
from typing import Any, NoReturn

import triton

from fa_ci.records.events import WorkerFault
from fa_ci.records.messages import emit
from fa_ci.records.targets import Target
from fa_ci.worker import gaps, isolation, reach
from fa_ci.worker.executors import caching
from fa_ci.worker.executors.source import front_end, translation
from fa_ci.worker.executors.source.programs import Program

_COMPILE_FOR_REAL = triton.compiler.compile
_PARTS_OF_A_BINARY = ("asm", "metadata", "n_regs", "n_spills", "run", "function", "kernel", "hash", "_init_handles")


class Specialisation:
    """A kernel for one choice of types, constants and options. A launch returns it in place of the compiled kernel."""

    def __init__(self, source: Any, target: Target | None, triton_target: Any, options: Mapping[str, Any]) -> None:
        self.source, self.target, self._triton_target, self.options = source, target, triton_target, dict(options)
        self.parameters = front_end.passed_parameters(source)
        self.description = reach.describe(source)
        self._programs: dict[bool, Program] = {}
        source.fn.cache_key  # noqa: B018  # with this, Triton notes the globals, and refuses a launch after one has changed
        self.program(is_exact=False)

    def program(self, *, is_exact: bool) -> Program:
        if is_exact not in self._programs:
            conditions = (self.target, sorted(self.options.items()), is_exact)
            self._programs[is_exact] = caching.program_for(self.source, conditions, lambda: self._translate(is_exact))
        return self._programs[is_exact]

    def _translate(self, is_exact: bool) -> Program:
        text = front_end.ir_of(self.source, self._triton_target, self.options)
        try:
            program = translation.translate(text, front_end.settings_for(self.target, self.options, is_exact=is_exact))
        except Exception:
            name = self.source.fn.__name__
            emit(
                WorkerFault(
                    f"fa-ci cannot run {name} from the IR of Triton {triton.__version__}:\n{traceback.format_exc()}"
                )
            )
            raise
        if program.is_doubtful and self.target and not is_exact:
            self._ask_the_compiler()
        return program

    def _ask_the_compiler(self) -> None:
        with tempfile.TemporaryDirectory() as cache:

            def compile_in_the_child() -> None:
                os.environ["TRITON_CACHE_DIR"] = cache
                self.compile_for_real(self.options)

            if error := isolation.error_of(compile_in_the_child):
                raise RuntimeError(f"Triton's compiler refuses {self.source.fn.__name__}: {error}")

    def compile_for_real(self, options: Mapping[str, Any]) -> Any:
        """Call this only in a child process, since the compiler can crash."""
        os.environ.pop("TRITON_INTERPRET", None)
        return _COMPILE_FOR_REAL(self.source, target=self._triton_target, options=dict(options))

    def __getattr__(self, name: str) -> NoReturn:
        if name in _PARTS_OF_A_BINARY:
            gaps.refuse(f"`{name}` of a compiled kernel", is_a_question=name not in ("run", "function"))
        raise AttributeError(name)

    def __getitem__(self, grid: Any) -> NoReturn:
        gaps.refuse("a direct launch of a compiled kernel")
