"""One launch: its arguments, its memory and how it ends."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from fa_ci.worker import gaps, reach
from fa_ci.worker.device import host_memory, storages
from fa_ci.worker.executors.compiled import running as compiled_running
from fa_ci.worker.executors.compiled.programs import Program
from fa_ci.worker.executors.memory import NUMBER_SHIFT, Memory, Region
from fa_ci.worker.executors.reports import Cause, Deed, Report
from fa_ci.worker.executors.source import running
from fa_ci.worker.executors.source.programs import Array
from fa_ci.worker.launches.specialising import Specialisation
from fa_ci.worker.tracebacks import places

Contents = dict[int, Array]  # the bytes of each storage, by its address

_TYPES_OF_ADDRESSES = (torch.int64, getattr(torch, "uint64", None))
_LOWEST_ADDRESS = 1 << 22  # a smaller number is no address, on Linux
# Compiled code that takes longer than this is taken to hang. It is some hundred times what is usual.
_LEAST_SECONDS, _SECONDS_FOR_WORK = 20, 2e-6


class IllegalAccessError(RuntimeError):
    pass


class Launch:
    def __init__(
        self, kernel: Any, specialisation: Specialisation, arguments: Mapping[str, Any], grid: Sequence[int]
    ) -> None:
        self.kernel, self.specialisation, self.arguments, self.grid = kernel, specialisation, arguments, grid
        self.memory = Memory()
        with torch._C.DisableTorchFunction():
            numbers = [
                number
                for name, kind in specialisation.parameters
                for number in self._numbers(name, kind, arguments[name])
            ]
        self._values = [each for each in numbers if each is not None]
        self._values_for_compiled_code = [0 if each is None else each for each in numbers]

    def _numbers(self, name: str, kind: Any, value: Any) -> Iterator[float | None]:
        """Give the numbers that an argument is passed as. `kind` is its type in Triton's signature.

        None stands for a 0 that only compiled code gets.
        """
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
            if hasattr(value, "round_f32_to_tf32"):
                yield None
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
        report = running.run(program, self.grid, self._values, self.memory, sanitizes=sanitizes)
        if report.interruption is None and not is_exact:
            lines = (program.places[place] for block in report.blocks for place in program.blocks[block])
            reach.note_a_run(self.kernel, self.specialisation.description, report.blocks, filter(None, lines))
        return report

    def execute_a_sample(self, programs: Sequence[int], *, is_exact: bool = False, sanitizes: bool = False) -> Report:
        """Run only the programs with these numbers."""
        program = self.specialisation.program(is_exact=is_exact)
        return running.run(program, self.grid, self._values, self.memory, sanitizes=sanitizes, sample=programs)

    def execute_compiled(
        self, program: Program, start: Contents, work: int, sample: Sequence[int] = (), *, is_reversed: bool = False
    ) -> tuple[Report, Contents]:
        """Run compiled code from a snapshot, and return what it leaves. `work` is that of the source on the same."""
        seconds = _LEAST_SECONDS + work * _SECONDS_FOR_WORK
        report, written = compiled_running.run(
            program,
            self.grid,
            self._values_for_compiled_code,
            start,
            seconds=seconds,
            sample=sample,
            is_reversed=is_reversed,
        )
        return report, start | {address: np.frombuffer(each, np.uint8) for address, each in written.items()}

    @functools.cached_property
    def _tables(self) -> list[Region]:
        """Return what its arguments may hold the addresses of. Holding those keeps them from being freed meanwhile."""
        with storages.unseen():
            tensors = [each.tensor for each in self.memory.regions if each.tensor is not None]
            has_a_table = any(each.dtype in _TYPES_OF_ADDRESSES for each in tensors)
        has_an_address = any(_LOWEST_ADDRESS <= each < 1 << NUMBER_SHIFT for each in self._values)
        return list(self.memory.find_tables()) if has_a_table or has_an_address else []

    def storages(self) -> Contents:
        """Return the memory that it can reach, and no copy of that."""
        regions = [*self.memory.regions, *self._tables]
        by_size = sorted(regions, key=lambda each: each.size)  # of two storages at one address, the larger holds both
        return {each.start: storages.bytes_at(each.start, each.size) for each in by_size if each.size}

    def bytes_of_a_snapshot(self) -> int:
        return sum(map(len, self.storages().values()))

    def snapshot(self) -> Contents:
        return {address: each.copy() for address, each in self.storages().items()}

    def restore(self, contents: Contents) -> None:
        """Memory that is the same is not written, since it can be a file that is mapped for reading."""
        for address, each in contents.items():
            if not storages.are_equal(memory := storages.bytes_at(address, len(each)), each):
                memory[:] = each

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
            raise RuntimeError(f"device-side assert triggered: {interruption.subject or 'a trap'}, at {place}")
        stray = report.facts[-1]
        verb, argument = "read" if stray.deed is Deed.LOAD else "write", self.memory.regions[stray.region].name
        where = f"outside the allocation of {argument}" if stray.region else "through a pointer that leads to no tensor"
        raise IllegalAccessError(f"an illegal memory access: a {verb} {where}, at {place}")
