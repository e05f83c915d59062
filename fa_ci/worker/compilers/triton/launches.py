"""Turns every launch into a compilation for the target, and reports the result in its place.

Triton's own JIT specialises each launch on the real arguments. That matters: without the alignment that
it derives from them, nothing is pipelined and three stages report the memory of one.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import os
import shutil
import threading
import traceback
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from types import ModuleType
from typing import Any

from fa_ci.records.events import Compiled, WorkerFault
from fa_ci.records.messages import emit
from fa_ci.records.result import Kernel
from fa_ci.records.targets import Emulation, Target
from fa_ci.worker.compilers.triton import checks, figures, isolation, nearest
from fa_ci.worker.emulation import unwritten
from fa_ci.worker.tracebacks import failures, places


@dataclass
class Attempt:
    """One configuration of one launch."""

    function: Any  # None where the program called `triton.compile` itself
    arguments: dict[str, Any] = field(default_factory=dict)
    kernel: Any = None
    error: Exception | None = None

    @property
    def settings(self) -> dict[str, Any]:
        parameters = {each.name: each for each in self.function.params} if self.function else {}
        chosen = {
            name: value
            for name, value in self.arguments.items()
            if name not in parameters or parameters[name].is_constexpr
        }
        defaults = {name: getattr(self.kernel.metadata, name) for name in ("num_warps", "num_stages") if self.kernel}
        given = {name: getattr(value, "value", value) for name, value in chosen.items()}
        # An autotuner passes the options that nobody set too, and which ones depends on the release.
        return defaults | {
            name: value for name, value in given.items() if name in parameters or not _is_unset(name, value)
        }


def _is_unset(option: str, value: Any) -> bool:
    return (
        value is None
        or (option == "num_ctas" and value == 1)
        or (value == 0 and option not in ("num_stages", "waves_per_eu"))
    )


class Compiler:
    def __init__(self, target: Target, version: str, jit_run: Any) -> None:
        self.target = target
        self.version = version
        self.jit_run = jit_run
        self.reported: set[tuple[Any, ...]] = set()
        self.local = threading.local()

    def attempt(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Attempt:
        attempt = Attempt(function, dict(zip(function.arg_names, args, strict=False)) | kwargs)
        try:
            kernel = self.jit_run(function, *args, grid=None, warmup=True, **kwargs)
            attempt.kernel = kernel.result() if hasattr(kernel, "result") else kernel
        except Exception as error:
            attempt.error = error
        return attempt

    def fits(self, attempt: Attempt) -> bool:
        return attempt.kernel is not None and figures.excess(attempt.kernel, self.target) is None

    def launch(self, attempt: Attempt) -> None:
        unwritten.note_launch()
        group = getattr(self.local, "group", None)
        if group is None:
            self.report([attempt])
        else:
            group.append(attempt)

    @contextlib.contextmanager
    def autotuning(self) -> Iterator[list[Attempt]]:
        outer = getattr(self.local, "group", None)
        self.local.group = group = [] if outer is None else outer
        try:
            yield group
        finally:
            self.local.group = outer
            if outer is None:
                self.report(group)

    def report(self, alternatives: list[Attempt]) -> None:
        one_fits = any(map(self.fits, alternatives))
        try:
            for attempt in alternatives:
                skippable = attempt.error is None or getattr(attempt.error, "skippable", False)
                tolerated = one_fits and skippable and not self.fits(attempt)
                key = attempt.kernel.hash if attempt.kernel else f"{attempt.function}{attempt.settings}{attempt.error}"
                if (key, tolerated) not in self.reported:
                    self.reported.add((key, tolerated))
                    emit(Compiled(key, self.describe(attempt, tolerated)))
        except Exception:
            emit(WorkerFault(f"fa-ci cannot read a kernel of Triton {self.version}:\n{traceback.format_exc()}"))
            raise

    def describe(self, attempt: Attempt, tolerated: bool) -> Kernel:
        target, kernel = self.target, attempt.kernel
        function = attempt.function or getattr(kernel.src, "fn", None)
        record = Kernel(
            name=function.__name__ if function else kernel.name,
            arch=target.arch,
            triton=self.version,
            shared_bytes=None,
            limit_bytes=target.shared_bytes,
            status="error",
            source=_source(function),
            launch=_launch(attempt.arguments),
            settings={name: _text(value) for name, value in attempt.settings.items()},
            tensor_memory_limit=target.tensor_memory_columns or None,
            tolerated=tolerated,
            gluon=getattr(function, "is_gluon", bool)(),
        )
        if kernel is None:
            is_ours = isinstance(attempt.error, isolation.CompileError)
            record.message = str(attempt.error) if is_ours or not attempt.error else failures.cause(attempt.error)
            return record
        vars(record).update(asdict(figures.read(kernel, target)))
        record.message = figures.excess(kernel, target) or ""
        record.status = "overflows" if record.message else "fits"
        if record.message and attempt.function:
            self.find_fix(attempt, record)
        return record

    def find_fix(self, attempt: Attempt, record: Kernel) -> None:
        for change in nearest.changes(attempt.settings):
            candidate = self.attempt(attempt.function, (), attempt.arguments | change)
            if self.fits(candidate):
                record.fix = {name: str(value) for name, value in change.items()}
                record.fix_shared_bytes = candidate.kernel.metadata.shared
                return


def _text(value: Any) -> str:
    return getattr(value, "__name__", None) or str(value)[:80]


def _source(function: Any) -> str:
    if function is None:
        return ""
    code = function.fn.__code__
    return str(places.Place(code.co_filename, code.co_firstlineno))


def _launch(arguments: dict[str, Any]) -> str:
    # A TMA descriptor has no address of its own, and stands for its tensor.
    values = (each if hasattr(each, "data_ptr") else getattr(each, "base", each) for each in arguments.values())
    tensors = [value for value in values if hasattr(value, "data_ptr") and hasattr(value, "shape")]
    described = (f"{str(each.dtype).removeprefix('torch.')}[{','.join(map(str, each.shape))}]" for each in tensors[:3])
    return " ".join(dict.fromkeys(described))


def _patch_jit(compiler: Compiler, jit_function: Any, *, sanitize: bool) -> None:
    def run(self: Any, *args: Any, grid: Any = None, warmup: bool = False, **kwargs: Any) -> Any:
        attempt = compiler.attempt(self, args, kwargs)
        if warmup and attempt.kernel:  # not a launch: a program can compile to see what fits
            attempt.kernel.fa_ci_attempt = attempt
        else:
            if sanitize and compiler.fits(attempt):
                checks.check_launch(compiler.target, self, attempt.kernel, attempt.arguments, grid)
            compiler.launch(attempt)
        return attempt.kernel

    jit_function.run = run


def _patch_compiled(compiler: Compiler, compiled_kernel: Any) -> None:
    """Serve the programs that launch a compiled kernel themselves, or ask for its registers."""

    def load(self: Any) -> None:
        if "n_regs" in vars(self):
            return
        found = figures.read(self, compiler.target)
        launch = lambda *args, **kwargs: compiler.launch(vars(self).get("fa_ci_attempt") or Attempt(None, kernel=self))  # noqa: E731
        vars(self).update(n_regs=found.registers, n_spills=found.spills, n_max_threads=figures.MAX_THREADS)
        vars(self).update(run=launch, _run=launch, function=0)

    compiled_kernel._init_handles = load


def _patch_autotuner(compiler: Compiler, autotuner: Any) -> None:
    """Compile every configuration for every shape. The autotuner's cache would hide them from later shapes."""

    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        self.nargs = dict(zip(self.arg_names, args, strict=False))
        best = None
        with compiler.autotuning() as attempts:
            for config in self.prune_configs(kwargs) if len(self.configs) > 1 else self.configs:
                options = config.all_kwargs()
                if config.pre_hook:
                    config.pre_hook({**self.nargs, **kwargs, **options})
                before = len(attempts)
                kernel = self.fn.run(*args, **kwargs, **options)
                fits = any(map(compiler.fits, attempts[before:]))
                if best is None or (fits and not best[0]):
                    best = (fits, config, kernel)
        self.nargs = None
        if best is None:
            raise RuntimeError(f"no configuration of {self.base_fn.__name__} is left after pruning")
        self.best_config = best[1]
        return best[2]

    autotuner.run = run


def install(triton: ModuleType, emulation: Emulation) -> None:
    assert emulation.target
    if importlib.util.find_spec("triton.runtime") is None:
        return
    # Up to 3.4, AMD kernels are linked by ROCm's ld.lld. No figure depends on it.
    os.environ["TRITON_HIP_LLD_PATH"] = shutil.which("true") or "/bin/true"
    os.environ.pop("TRITON_ALWAYS_COMPILE", None)
    compiling: Any = importlib.import_module("triton.compiler")
    compiling.compile = vars(triton)["compile"] = functools.wraps(compiling.compile)(
        isolation.isolated(compiling.compile)
    )
    jit_function = importlib.import_module("triton.runtime.jit").JITFunction
    compiler = Compiler(emulation.target, triton.__version__, jit_function.run)
    _patch_jit(compiler, jit_function, sanitize=emulation.sanitize)
    _patch_compiled(compiler, compiling.CompiledKernel)
    _patch_autotuner(compiler, importlib.import_module("triton.runtime.autotuner").Autotuner)
