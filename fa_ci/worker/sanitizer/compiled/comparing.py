"""Runs a sample of a launch's programs from the source and from compiled code, and judges the two results.

All of it starts from a snapshot. Whoever calls it puts the launch's memory back afterwards.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from fa_ci.worker.device import storages
from fa_ci.worker.executors.compiled.programs import Program
from fa_ci.worker.executors.reports import Cause, FactKind, Interruption, Report, SharedMemoryRace
from fa_ci.worker.executors.source.programs import Array
from fa_ci.worker.launches.launch import Contents, Launch
from fa_ci.worker.sanitizer import faults
from fa_ci.worker.sanitizer.judging import Difference, Judge, Output
from fa_ci.worker.tracebacks.places import Place

_WORK_OF_A_SAMPLE = 4_000_000  # as `Report.work` counts it. Compiled code takes some hundredths of a second for that
_FEWEST_PROGRAMS, _MOST_PROGRAMS = 2, 16
_PROGRAMS_IF_IDLE = 256  # where those that were taken first write nothing
_DISTURBANCES = 6  # since one draw can miss the few inputs that matter
_JUDGED_TOGETHER = 256  # elements. Of a large output, only the stretches that either run has changed are judged
# By the type of a pointer in Triton's signature. With `triton.reinterpret`, a tensor of integers holds such floats.
_REINTERPRETED = {
    f"*{kind}": getattr(torch, name)
    for kind, name in [
        *(("fp32", "float32"), ("fp16", "float16"), ("bf16", "bfloat16")),
        *(("fp8e4nv", "float8_e4m3fn"), ("fp8e5", "float8_e5m2")),
        *(("fp8e4b8", "float8_e4m3fnuz"), ("fp8e5b16", "float8_e5m2fnuz")),
    ]
    if hasattr(torch, name)
}


@dataclass(frozen=True)
class Verdict:
    """Nothing is set if the compiled code is right."""

    gap: str = ""
    race: SharedMemoryRace | None = None
    stop: Interruption | None = None  # by a stray access or a trap, which the source does not have
    difference: Difference | None = None
    division_by_zero: Place | None = None  # if there is a difference, since that may be the cause
    is_undefined: bool = False  # the source strays too, or the result depends on the order of lanes or waves

    @property
    def is_a_fault(self) -> bool:
        return bool(self.race or self.stop or self.difference)

    @property
    def is_right(self) -> bool:
        return self == Verdict()


def choose_programs(grid: Sequence[int], count: int, *, are_in_order: bool) -> list[int]:
    """Take the corners of the grid, where the masks are, and then programs that are spread over it.

    Programs that may wait for earlier ones are taken from the start.
    """
    total = math.prod(grid)
    if are_in_order or total <= count:
        return list(range(min(count, total)))
    corners = [
        x + grid[0] * (y + grid[1] * z) for z, y, x in itertools.product(*((0, each - 1) for each in grid[::-1]))
    ]
    spread = (int(step * (math.sqrt(5) - 1) / 2 % 1 * total) for step in range(1, 4 * count))
    return sorted(list(dict.fromkeys([total - 1, *corners, *spread]))[:count])


class Sample:
    """`whole` is the sanitizer's report of the whole launch."""

    def __init__(self, launch: Launch, start: Contents, whole: Report) -> None:
        self._launch, self.start, self._whole = launch, start, whole
        affordable = _WORK_OF_A_SAMPLE * math.prod(launch.grid) // max(whole.work, 1)
        can_order = launch.specialisation.program(is_exact=False).can_order
        for count in (min(max(affordable, _FEWEST_PROGRAMS), _MOST_PROGRAMS), _PROGRAMS_IF_IDLE):
            self.programs = choose_programs(launch.grid, count, are_in_order=can_order)
            self._report, self._expected = self._from_the_source(start)
            if not self.is_defined or not self.is_idle:
                break

    @property
    def is_defined(self) -> bool:
        return not (self._report.interruption or self._report.has_reached_unknown_memory)

    @property
    def is_idle(self) -> bool:
        return all(self._expected[address] is each for address, each in self.start.items())

    def _from_the_source(self, start: Contents, *, is_exact: bool = False) -> tuple[Report, Contents]:
        """What has not changed is the very array of `start`."""
        self._launch.restore(start)
        report = self._launch.execute_a_sample(self.programs, is_exact=is_exact)
        now = {address: storages.bytes_at(address, len(each)) for address, each in start.items()}
        return report, {at: each if storages.are_equal(each, now[at]) else now[at].copy() for at, each in start.items()}

    @functools.cached_property
    def _exact(self) -> Contents:
        report, contents = self._from_the_source(self.start, is_exact=True)
        return self._expected if report.interruption else contents

    def _disturbed(self, seed: int) -> Contents:
        """Return what the source leaves if the last bit of each float that it is given is drawn anew."""
        start, generator = dict(self.start), np.random.default_rng(seed)
        for address, output in self._outputs.items():
            if output.dtype.is_floating_point and output.dtype.itemsize > 1:
                start[address] = start[address].copy()
                bits = _elements(start[address], output)
                is_plain = _numbers(bits, output).isfinite().numpy() & (bits << 1 != 0)
                bits ^= (generator.random(len(bits)) < 0.5) & is_plain
        report, contents = self._from_the_source(start)
        return self._expected if report.interruption else contents

    @functools.cached_property
    def _outputs(self) -> dict[int, Output]:
        """Describe every storage, since wrong code can write any."""
        outputs: dict[int, Output] = {}
        kinds = dict(self._launch.specialisation.parameters)
        for number, region in enumerate(self._launch.memory.regions):
            if region.tensor is not None and region.start in self.start:
                dtype = _REINTERPRETED.get(kinds.get(region.name, ""), region.tensor.dtype)
                output = outputs.setdefault(
                    region.start, Output(torch.uint8 if dtype.is_complex else dtype, has_one_tiling=True)
                )
                output.layouts.append(faults.layout_of(region))
                output.is_updated |= number in self._whole.updated
        return outputs

    def judge(self, program: Program) -> Verdict:
        def run(*, is_reversed: bool) -> tuple[Report, Contents]:
            work = self._report.work
            return self._launch.execute_compiled(program, self.start, work, self.programs, is_reversed=is_reversed)

        report, found = run(is_reversed=False)
        race = next(iter(report.shared_memory_races), None)
        if report.interruption and report.interruption.cause is Cause.GAP:
            return Verdict(gap=report.interruption.subject, race=race)
        if report.interruption:
            return Verdict(is_undefined=True) if self._strays() else Verdict(race=race, stop=report.interruption)
        with storages.unseen():
            wrong = next(self._differences(found), None)
            if wrong and not race and not self._agree(wrong[0], found, run(is_reversed=True)[1]):
                return Verdict(is_undefined=True)
        if wrong is None:
            return Verdict(race=race)
        if self._strays():  # the source drops such an access, and compiled code takes whatever lies there
            return Verdict(race=race, is_undefined=True)
        return Verdict(race=race, difference=wrong[1], division_by_zero=report.division_by_zero)

    def _strays(self) -> bool:
        self._launch.restore(self.start)
        report = self._launch.execute_a_sample(self.programs, sanitizes=True)
        return any(each.kind is FactKind.OUT_OF_BOUNDS for each in report.facts)

    def _differences(self, found: Contents) -> Iterator[tuple[int, Difference]]:
        """Each further run of the source is made only if the results still differ by what is known without it."""
        for address in self._outputs:
            if storages.are_equal(found[address], self._expected[address]):
                continue
            judge, cut = self._judge_for(address, found)
            ours, theirs = self._with_the_same_nans(address, cut(found), cut(self._expected))
            if not judge(theirs, theirs).difference(ours, theirs, may_be_parts=False):
                continue
            lenient = judge(theirs, cut(self._exact))
            difference = lenient.difference(ours, theirs, may_be_parts=False)
            disturbed = (cut(self._disturbed(seed)) for seed in range(_DISTURBANCES))
            if difference and not any(lenient.is_as_sensitive(ours, each) for each in disturbed):
                yield address, difference

    def _agree(self, address: int, one: Contents, other: Contents) -> bool:
        judge, cut = self._judge_for(address, one)
        first = cut(one)
        return not judge(first, first).difference(cut(other), first, may_be_parts=False)

    def _judge_for(
        self, address: int, found: Contents
    ) -> tuple[Callable[[Array, Array], Judge], Callable[[Contents], Array]]:
        """Return what makes a judge of a first and an exact result, and what cuts the part that it judges from any."""
        output = self._outputs[address]
        start, *ends = (_elements(each[address], output) for each in (self.start, self._expected, found))
        stretches = np.unique(np.flatnonzero((ends[0] != start) | (ends[1] != start)) // _JUDGED_TOGETHER)
        positions = (stretches[:, None] * _JUDGED_TOGETHER + np.arange(_JUDGED_TOGETHER)).ravel()
        output = dataclasses.replace(output, positions=positions[positions < len(start)])

        def cut(contents: Contents) -> Array:
            return _elements(contents[address], output)[output.positions].view(np.uint8)

        return functools.partial(Judge, output, cut(self.start)), cut

    def _with_the_same_nans(self, address: int, ours: Array, theirs: Array) -> tuple[Array, Array]:
        """One NaN marks unwritten memory, and only by chance does arithmetic keep or lose that mark."""
        output = self._outputs[address]
        if output.dtype.is_floating_point:
            one, other = _elements(ours, output), _elements(theirs, output)
            both = (_numbers(one, output).isnan() & _numbers(other, output).isnan()).numpy()
            one[both] = other[both]
        return ours, theirs


def _elements(contents: Array, output: Output) -> Array:
    size = output.dtype.itemsize
    return contents[: len(contents) // size * size].view(f"u{size}")


def _numbers(bits: Array, output: Output) -> torch.Tensor:
    numbers = torch.from_numpy(bits.view(np.uint8)).view(output.dtype)
    return numbers.float() if output.dtype.itemsize == 1 else numbers
