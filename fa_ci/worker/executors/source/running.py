"""Runs a program on the machine, and does for it what only Python can."""

from __future__ import annotations

import ctypes
import functools
import math
import mmap
import sys
import threading
from collections.abc import Sequence

import numpy as np

from fa_ci.worker import pulse
from fa_ci.worker.executors.memory import NUMBER_SHIFT, Memory
from fa_ci.worker.executors.reports import Cause, Deed, Fact, FactKind, Interruption, ProgramId, Report, program_id
from fa_ci.worker.executors.source import indices, interface, libdevice
from fa_ci.worker.executors.source.interface import Stop
from fa_ci.worker.executors.source.programs import Array, Errand, HostCall, Program

_USUAL_LANES = 1 << 22  # a program that needs more gets lanes of its own, which are freed after it


class _Lanes:
    """The machine's registers. Only the pages that a program touches take memory."""

    def __init__(self, count: int) -> None:
        self.narrow, self.wide, self.taint = (
            np.frombuffer(mmap.mmap(-1, count * size, flags=mmap.MAP_PRIVATE), f"u{size}") for size in (4, 8, 1)
        )
        self.addresses = [each.ctypes.data for each in (self.narrow, self.wide, self.taint)]
        self.by_kind = {
            "i32": self.narrow,
            "i64": self.wide,
            "f32": self.narrow.view("f4"),
            "f64": self.wide.view("f8"),
        }
        self.prepared_for: Program | None = None

    def prepare(self, program: Program, values: Sequence[float]) -> None:
        if self.prepared_for is not program:
            self.narrow[0] = self.wide[0] = 0
            self.narrow[program.narrow_constants[0]] = program.narrow_constants[1]
            self.wide[program.wide_constants[0]] = program.wide_constants[1]
            self.narrow[program.counting] = np.arange(program.counting.stop - program.counting.start)
            self.prepared_for = program
        for (lane, kind), value in zip(program.parameters, values, strict=True):
            self.by_kind[kind][lane] = value if kind[0] == "f" else int(value) % (1 << int(kind[1:]))

    def view(self, first: int, count: int, dtype: str) -> Array:
        return (self.wide if dtype.endswith("8") else self.narrow)[first : first + count].view(dtype)


_ONE_LAUNCH_AT_A_TIME = threading.Lock()  # as in a stream. Atomics are plain reads and writes here


@functools.cache
def _shared_lanes() -> _Lanes:
    return _Lanes(_USUAL_LANES)


def run(
    program: Program,
    grid: Sequence[int],
    values: Sequence[float],
    memory: Memory,
    *,
    sanitizes: bool,
    sample: Sequence[int] = (),
) -> Report:
    """Run every program of a grid, or those with the numbers in `sample`. `values` has a number for each parameter."""
    if min(grid) <= 0:
        return Report()
    with _ONE_LAUNCH_AT_A_TIME, np.errstate(all="ignore"):  # a GPU does not warn of infinities
        lanes = _shared_lanes() if program.lanes <= _USUAL_LANES else _Lanes(program.lanes)
        lanes.prepare(program, values)
        return _Run(program, lanes, grid, values, memory, sanitizes).finish(sample)


@functools.lru_cache(maxsize=1024)
def _linked(program: Program) -> Array:
    """Put the addresses of the functions in place of their numbers."""
    instructions, addresses = program.instructions.copy(), np.array(list(map(interface.address_of, program.functions)))
    for column in (interface.RUN, interface.FOLLOW):
        instructions[:, column] = addresses[instructions[:, column]]
    return instructions


class _Run:
    def __init__(
        self,
        program: Program,
        lanes: _Lanes,
        grid: Sequence[int],
        values: Sequence[float],
        memory: Memory,
        sanitizes: bool,
    ) -> None:
        self._program, self._memory, self._lanes, self._grid = program, memory, lanes, grid
        self._instructions = _linked(program)
        self._observed = (ctypes.c_int64 * program.observation_count)()
        self._written = program.written and {int(values[each]) >> NUMBER_SHIFT for each in program.written}
        self._launch = interface.Launch(
            self._instructions.ctypes.data,
            program.axes.ctypes.data,
            *self._lanes.addresses,
            program.lanes,
            tuple(grid),
            sanitizes=sanitizes,
            can_order=program.can_order,
            observed=ctypes.addressof(self._observed),
            origin_count=memory.origin_count,
        )
        self._arguments: Sequence[interface.Argument] = ()
        self._paused_in = -1  # the number of a program
        self._describe_regions()

    def _describe_regions(self) -> None:
        """Tell the machine of the regions that it does not know yet."""
        regions, known = self._memory.regions, len(self._arguments)
        arguments = (interface.Argument * len(regions))(*self._arguments)
        first_by_start: dict[tuple[int, int], int] = {}
        for number, region in enumerate(regions[1:], 1):
            first = first_by_start.setdefault((region.start, region.size), number)
            if number >= known:
                before, after = region.guards
                whole = (region.start - before, before + region.size + after)
                flags = (region.is_addressed, False, region.may_hold_poison, region.suspect)
                arguments[number] = interface.Argument(region.start, region.size, *whole, first, *flags)
            if self._written is None or number in self._written:
                arguments[first].is_watched = True
        self._arguments = arguments  # type: ignore[assignment]
        self._launch.arguments, self._launch.argument_count = ctypes.addressof(arguments), len(regions)

    def finish(self, sample: Sequence[int]) -> Report:
        numbers = np.array(sample, np.int64)
        if sample:
            self._launch.program, self._launch.next_program = sample[0], numbers.ctypes.data + numbers.itemsize
            self._launch.end_of_programs = numbers.ctypes.data + numbers.nbytes
        native = interface.library()
        machine = native.start_launch(self._launch)
        if not machine:
            raise MemoryError
        try:
            interruption = None
            while not interruption and (stop := native.resume_launch(machine)) != Stop.FINISHED:
                interruption = self._serve(Stop(stop))
            return self._report(interruption)
        finally:
            native.end_launch(machine)
            pulse.note_a_pause(is_stuck=False)

    def _serve(self, stop: Stop) -> Interruption | None:
        if stop == Stop.PAUSED:
            pulse.note_a_pause(is_stuck=self._program.can_loop_forever and self._launch.program == self._paused_in)
            self._paused_in = self._launch.program
            return None
        if stop == Stop.OUT_OF_MEMORY:
            raise MemoryError("the sanitizer has no room for what this launch touches")
        if stop == Stop.NEEDS_TABLES:
            self._memory.add_tables()
            self._describe_regions()
            self._launch.has_tables = True
            return None
        instruction = self._instructions[self._launch.stopped_at].tolist()
        place = self._program.places[instruction[interface.PLACE]]
        if stop == Stop.ILLEGAL_ACCESS:
            return Interruption(Cause.ILLEGAL_ACCESS, place)
        if stop == Stop.WAITS_FOREVER:
            return Interruption(Cause.GAP, place, "a program that waits for a later one")
        call = self._program.host_calls[instruction[interface.FIRST_OPTION]]
        if call.errand in (Errand.REFUSE, Errand.FAIL_ASSERTION):
            return Interruption(Cause.GAP if call.errand is Errand.REFUSE else Cause.ASSERTION, place, call.subject)
        lanes = instruction[interface.FIRST_LANES :]
        if call.errand is Errand.PRINT:
            self._print(call, lanes[1])
        else:
            count = instruction[interface.COLUMNS]
            result, *operands = (
                self._lanes.view(first, count, each) for first, each in zip(lanes, call.types, strict=False)
            )
            result[:] = libdevice.call(call.subject, operands, result.dtype)
        return None

    def _print(self, call: HostCall, first_lane: int) -> None:
        """Print a line for each element, as a GPU does."""
        start = f"pid {self._program_id(self._launch.program)}"
        if not call.types:
            sys.stdout.write(f"{start}{call.subject}\n")
            return
        values = self._lanes.view(first_lane, math.prod(call.shape), call.types[1])
        form = "#x" if call.in_hexadecimal else "f" if values.dtype.kind == "f" else "d"
        for index, value in zip(np.ndindex(call.shape), values.tolist(), strict=True):
            position = ", ".join(f"{at:{len(str(size))}}" for at, size in zip(index, call.shape, strict=True))
            sys.stdout.write(f"{start} idx ({position}){call.subject}{value:{form}}\n")

    def _program_id(self, number: int) -> ProgramId:
        return program_id(number, self._grid)

    def _report(self, interruption: Interruption | None) -> Report:
        launch, arguments = self._launch, self._arguments
        report = Report(
            facts=[self._fact(launch.facts[at]) for at in range(launch.fact_count)],
            scaled_indices=list(indices.scaled_indices(self._program, self._observed[:])),
            work=launch.work,
            blocks=tuple(each for each in self._program.blocks if self._observed[each]),
            has_reached_unknown_memory=bool(launch.has_reached_unknown_memory),
            interruption=interruption,
        )
        for number in range(1, len(arguments)):
            allocation = arguments[arguments[number].allocation]
            for numbers, is_so in (
                (report.read, allocation.is_read),
                (report.written, allocation.is_written),
                (report.updated, allocation.is_updated),
                (report.read_since_poisoned, allocation.is_suspect_read),
            ):
                if is_so:
                    numbers.add(number)
        return report

    def _fact(self, fact: interface.Fact) -> Fact:
        places = self._program.places
        return Fact(
            kind=FactKind(fact.kind),
            place=places[fact.place],
            region=fact.argument,
            origin=fact.origin,
            program=self._program_id(fact.program),
            programs=fact.programs,
            deed=Deed(fact.deed),
            offset=fact.offset,
            size=fact.size,
            lowest=fact.lowest,
            highest=fact.highest,
            other_program=self._program_id(fact.other_program),
            other_place=places[fact.other_place],
            other_deed=Deed(fact.other_deed),
        )
