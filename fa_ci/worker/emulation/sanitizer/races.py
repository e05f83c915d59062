"""Programs of one launch that touch the same place, with nothing to order them.

The interpreter runs one program after another, and every access gets the next number. An allocation that the launch
writes has shadows, with the numbers of each element's last store, atomic and load. An access conflicts with one of
an earlier program unless a chain of atomics leads from that one to this one.
"""

from __future__ import annotations

import heapq
import mmap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fa_ci.worker.emulation.interpreter.floats import Array
from fa_ci.worker.tracebacks.places import Place

Program = tuple[int, int, int]
Deed = Literal["load", "store", "atomic"]

_LOGGED_ELEMENTS = 1 << 20  # reads wait in a list until there are this many, because most allocations are never written
_NARROW = 32  # an atomic on more places than this orders programs as if it were on the whole allocation
_SMALL_SHADOW = 1 << 18


class Step(NamedTuple):
    program: Program
    place: Place | None
    follows: list[int]  # the steps that are sure to have come first, of those that can order programs


class Order:
    """The accesses of a launch, and which of them are sure to come before the running program's next."""

    def __init__(self) -> None:
        self.steps = [Step((-1, -1, -1), None, [])]  # 0 in a shadow means that nothing has happened
        self.start((0, 0, 0))

    def start(self, program: Program) -> None:
        self.program = program
        self.first = len(self.steps)  # every lower number is another program's
        self._last_atomic = 0
        self._reached: dict[Program, int] = {}  # the latest step of each program that has been found to come first
        self._to_visit: list[int] = []  # negated, for a heap that gives the latest first
        self._seen = {0}

    def add(self, place: Place | None, *, is_atomic: bool = False) -> int:
        self.steps.append(Step(self.program, place, [self._last_atomic]))
        if is_atomic:
            self._last_atomic = len(self.steps) - 1
        return len(self.steps) - 1

    def follow(self, earlier: list[int], *, waits: bool) -> None:
        """Note that the last atomic came after these steps. The running program relies on that if it `waits`."""
        self.steps[self._last_atomic].follows.extend(earlier)
        if waits:
            self._visit_later(earlier)

    def is_ordered(self, number: int) -> bool:
        while self._to_visit and -self._to_visit[0] >= number:
            latest = -heapq.heappop(self._to_visit)
            step = self.steps[latest]
            self._reached[step.program] = max(latest, self._reached.get(step.program, 0))
            self._visit_later(step.follows)
        return self._reached.get(self.steps[number].program, 0) >= number

    def _visit_later(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if number not in self._seen:
                self._seen.add(number)
                heapq.heappush(self._to_visit, -number)


@dataclass(frozen=True)
class Conflict:
    offset: int
    other: Step
    deed: Deed  # the other's


class History:
    """What the programs of a launch have done to one allocation."""

    def __init__(self, size: int, order: Order) -> None:
        self._size, self._order = size, order
        self._unit = 8  # the bytes that one cell of a shadow stands for
        # Those of stores and atomics hold twice the number, plus 1 if the launch has changed the value.
        self._shadows: dict[Deed, Array] = {}
        self._log: list[tuple[int, Array, int]] = []  # the reads that are not in their shadow yet
        self._logged = 0
        self._atomics: dict[int | None, int] = {}  # the last one at each offset; under None, the last wide one

    @property
    def is_written(self) -> bool:
        return "store" in self._shadows or "atomic" in self._shadows

    def read(self, number: int, offsets: Array, itemsize: int) -> Conflict | None:
        self._fit(itemsize)
        self._log.append((number, offsets, itemsize))
        self._logged += offsets.size
        if self._logged > _LOGGED_ELEMENTS:
            self._empty_the_log(before=number + 1)
        for deed in ("store", "atomic"):
            if deed in self._shadows:
                cells = self._cells(offsets, itemsize)
                writes = self._shadows[deed][cells]
                if conflict := self._conflict(cells, (writes >> 1) * (writes & 1), deed):
                    return conflict
        return None

    def write(self, number: int, offsets: Array, itemsize: int, changed: Array, deed: Deed) -> Conflict | None:
        """A write that leaves the value as it is conflicts with nothing. Nor does one atomic with another."""
        self._fit(itemsize)
        self._empty_the_log(before=self._order.first)
        cells = self._cells(offsets, itemsize)
        changed = changed.repeat(cells.size // changed.size)
        conflict, at = None, cells[changed]
        for other, shadow in self._shadows.items():
            if not conflict and (deed, other) != ("atomic", "atomic"):
                conflict = self._conflict(at, shadow[at] if other == "load" else shadow[at] >> 1, other)
        own = self._shadow(deed)
        own[cells] = own[cells] & 1 | changed | number << 1
        return conflict

    def synchronize(self, number: int, offsets: Array, itemsize: int, *, only_looks: bool, waits: bool) -> None:
        """Order an atomic after those on the same places. One that only looks is also after a plain store of a flag."""
        if offsets.size > _NARROW:
            earlier, self._atomics = list(self._atomics.values()), {None: number}
        else:
            earlier = [self._atomics.get(offset, self._atomics.get(None, 0)) for offset in offsets.tolist()]
            self._atomics.update(dict.fromkeys(offsets.tolist(), number))
        self._fit(itemsize)
        if only_looks and "store" in self._shadows:
            earlier += np.unique(self._shadows["store"][self._cells(offsets, itemsize)] >> 1).tolist()
        self._order.follow(earlier, waits=waits)

    def is_held(self, offsets: Array) -> bool:
        """Say whether the running program was the last to use an atomic here. Its plain store then frees a lock."""
        if not self._atomics or offsets.size > _NARROW:
            return False
        return all(self._atomics.get(offset, 0) >= self._order.first for offset in offsets.tolist())

    def _conflict(self, cells: Array, numbers: Array, deed: Deed) -> Conflict | None:
        order = self._order
        if not numbers.any():
            return None
        for number in np.unique(numbers[numbers < order.first])[::-1].tolist():
            if number and not order.is_ordered(number):
                offset = int(cells[(numbers == number).argmax()]) * self._unit
                return Conflict(offset, order.steps[number], deed)
        return None

    def _empty_the_log(self, before: int) -> None:
        """Keep back the running program's own reads, which would hide an earlier program's from its writes."""
        if self._log and self._log[0][0] < before:
            done = [entry for entry in self._log if entry[0] < before]
            for number, offsets, itemsize in done:
                self._shadow("load")[self._cells(offsets, itemsize)] = number
            self._log = self._log[len(done) :]
            self._logged = sum(entry[1].size for entry in self._log)

    def _fit(self, itemsize: int) -> None:
        """Start again with smaller cells if the kernel has cast its pointer to a narrower type."""
        if itemsize < self._unit:
            self._unit = itemsize
            self._shadows = {deed: self._new_shadow() for deed in self._shadows}

    def _cells(self, offsets: Array, itemsize: int) -> Array:
        first = offsets >> (self._unit.bit_length() - 1)
        return first if itemsize == self._unit else (first[:, None] + np.arange(itemsize // self._unit)).ravel()

    def _shadow(self, deed: Deed) -> Array:
        if deed not in self._shadows:
            self._shadows[deed] = self._new_shadow()
        return self._shadows[deed]

    def _new_shadow(self) -> Array:
        """A large shadow takes memory only for the pages that are touched."""
        cells = self._size // self._unit + 1
        if cells < _SMALL_SHADOW:
            return np.zeros(cells, np.int32)
        no_reserve = 0x4000
        pages = mmap.mmap(-1, 4 * cells, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve)
        pages.madvise(mmap.MADV_NOHUGEPAGE)
        return np.frombuffer(pages, np.int32)
