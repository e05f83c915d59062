"""The one builder that all kernels of a process compute with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from fa_ci.records.targets import Target
from fa_ci.worker.emulation import gaps
from fa_ci.worker.emulation.interpreter.arithmetic import Arithmetic
from fa_ci.worker.emulation.interpreter.dots import Dots
from fa_ci.worker.emulation.interpreter.floats import Array
from fa_ci.worker.emulation.interpreter.libdevice import Libdevice
from fa_ci.worker.emulation.interpreter.memory import Memory

# Triton writes these hints on the overlap of launches as inline assembly. Launches run in order here.
_SCHEDULING_HINTS = ("griddepcontrol.wait;", "griddepcontrol.launch_dependents;")


class _NoResults:
    def get_result(self, index: int) -> None: ...


class Builder(Arithmetic, Dots, Libdevice, Memory):
    target: Target | None = None
    result_is_unused = False  # of the atomic that is being evaluated

    def note_branch(self, condition: Any) -> None:
        """This and the next two tell the sanitizer of what does not pass through a builder."""

    def note_loop(self, bounds: Sequence[Any], index: Any) -> None:
        """Called once with no index, and then with each."""

    def note_combination(self, inputs: Sequence[Any], results: Sequence[Any], spread: Callable[[Array], Array]) -> None:
        """`spread` takes a mask of the inputs' lanes, and gives the lanes of a result that depend on them."""

    def create_inline_asm(self, assembly: str, *rest: Any) -> Any:
        if assembly.startswith(_SCHEDULING_HINTS):
            return _NoResults()
        gaps.refuse("inline assembly")

    def create_grid_dependency_wait(self) -> None: ...

    def create_grid_dependency_launch_dependents(self) -> None: ...

    def create_assume(self, condition: Any) -> None:
        """Ignore it. It is a promise to the optimiser, which no GPU checks."""

    def create_assert(self, condition: Any, message: str, *place: Any) -> None:
        if self.options.debug and not condition.data.all():
            raise RuntimeError(f"device-side assert triggered: {message}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("create_"):
            gaps.refuse(f"Triton's operation {name.removeprefix('create_')}")
        raise AttributeError(name)


BUILDER = Builder()
