"""One launch: its arguments, its memory and how it ends."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from fa_ci.records.events import WorkerFault
from fa_ci.records.messages import emit
from fa_ci.worker import gaps, reach
from fa_ci.worker.device import host_memory
from fa_ci.worker.executors.building import BuildError
from fa_ci.worker.executors.memory import Memory
from fa_ci.worker.executors.reports import Cause, Deed, Report
from fa_ci.worker.executors.source import running
from fa_ci.worker.launches.specialising import Specialisation
from fa_ci.worker.tracebacks import places


class IllegalAccessError(RuntimeError):
    pass


class Launch:
    def __init__(
        self, kernel: Any, specialisation: Specialisation, arguments: Mapping[str, Any], grid: Sequence[int]
    ) -> None:
        self.kernel, self.specialisation, self.arguments, self.grid = kernel, specialisation, arguments, grid
        self.memory = Memory()
        with torch._C.DisableTorchFunction():
            self._values = [
                number
                for name, kind in specialisation.parameters
                for number in self._numbers(name, kind, arguments[name])
            ]

    def _numbers(self, name: str, kind: Any, value: Any) -> Iterator[float]:
        """Give the numbers that an argument is passed as. `kind` is its type in Triton's signature."""
        if isinstance(kind, tuple):
            for each_kind, each in zip(kind, value, strict=True):
                yield from self._numbers(name, each_kind, each)
        elif kind.startswith("*"):
            yield self._pointer(name, value)
        elif kind.startswith("tensordesc"):
            if getattr(value, "round_f32_to_tf32", False):
                gaps.refuse("a descriptor that rounds to TF32")
            sizes_and_strides = [*value.shape, *value.strides]
            yield from (self._pointer(name, value.base), *sizes_and_strides, getattr(value, "padding", "") == "nan")
            yield from sizes_and_strides  # the kernel gets these a second time, as its `shape` and `strides`
        elif kind == "nvTmaDesc":
            gaps.refuse("an experimental TMA descriptor")
        elif kind != "constexpr":
            yield value

    def _pointer(self, name: str, value: Any) -> int:
        if value is None or isinstance(value, int):
            return value or 0
        if host_memory.is_out_of_reach(value):
            raise ValueError(f"Pointer argument {name} cannot be accessed from Triton (cpu tensor?)")
        return self.memory.add(name, value)

    def execute(self, *, sanitizes: bool, is_exact: bool = False) -> Report:
        program = self.specialisation.program(is_exact=is_exact)
        try:
            report = running.run(program, self.grid, self._values, self.memory, sanitizes=sanitizes)
        except BuildError as error:
            emit(WorkerFault(str(error)))
            raise
        if report.interruption is None and not is_exact:
            lines = (program.places[place] for block in report.blocks for place in program.blocks[block])
            reach.note_a_run(self.kernel, self.specialisation.description, report.blocks, filter(None, lines))
        return report

    def place_of(self, place: places.Place | None) -> places.Place | None:
        """The lines of Inductor's kernels are not the package's, so the line that led to the launch stands for them."""
        return places.of_caller() if place is None or hasattr(self.kernel, "fa_ci_place") else place

    def raise_if_interrupted(self, report: Report) -> None:
        interruption = report.interruption
        if interruption is None:
            gaps.note_a_finished_launch()
            return
        place = self.place_of(interruption.place)
        if interruption.cause is Cause.GAP:
            gaps.refuse(interruption.subject, place)
        if interruption.cause is Cause.ASSERTION:
            raise RuntimeError(f"device-side assert triggered: {interruption.subject}, at {place}")
        stray = report.facts[-1]
        verb, argument = "read" if stray.deed is Deed.LOAD else "write", self.memory.regions[stray.region].name
        where = f"outside the allocation of {argument}" if stray.region else "through a pointer that leads to no tensor"
        raise IllegalAccessError(f"an illegal memory access: a {verb} {where}, at {place}")
