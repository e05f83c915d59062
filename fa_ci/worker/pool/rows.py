"""Orders the rows of a parametrised test, so that the first few are small and differ as much as they can."""

from __future__ import annotations

import itertools
import math
import random
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

_NO_SIZE = re.compile(r"seed|index|idx|token_id", re.IGNORECASE)
_SMALL = 22.0  # a test of up to 2**22 elements takes about as long as any smaller one
_WORTH_OF_NEWS = 3.0  # a row that brings something new goes before others up to 2**3 times smaller
_MOST_FOR_PAIRS = 5000


@dataclass(eq=False)
class Test:
    name: str
    number: int  # its place in the suite's own order
    parameters: Mapping[str, object] = field(default_factory=dict)
    group: str = ""  # tests of one group never run at the same time

    @property
    def file(self) -> str:
        return self.name.partition("::")[0]

    @property
    def size(self) -> float:
        """Guess at its cost: the logarithm of the product of its whole numbers."""
        return sum(_size_of(value) for name, value in self.parameters.items() if not _NO_SIZE.search(name))

    @property
    def work(self) -> float:
        """Guess at how many small tests it is worth. Not every number multiplies the time."""
        return float(2 ** (0.75 * min(max(self.size - _SMALL, 0), _SMALL)))


def _size_of(value: object) -> float:
    if type(value) is int:
        return math.log2(max(value, 1))
    if isinstance(value, tuple | list) and value:
        sizes = [_size_of(each) for each in value[:64]]
        return sum(sizes) if len(sizes) <= 5 else max(sizes)  # a shape, or the lengths of a batch
    return 0.0


def identity(value: object) -> Hashable:
    return repr(value) if isinstance(value, int | float | str | None) else id(value)


def in_order(rows: Sequence[Test], seed: str) -> list[Test]:
    """Rows that bring a new value come first, then those that bring a new pair of values, and then the rest."""
    if len(rows) == 1:
        return list(rows)
    sizes = {row: row.size for row in rows}
    ascending = random.Random(seed).sample(rows, len(rows))
    ascending.sort(key=lambda row: sizes[row] // 4)
    levels = dict.fromkeys(rows, 2)
    for level, candidates in enumerate((ascending, ascending[:_MOST_FOR_PAIRS])):
        seen: set[Hashable] = set()
        for row in sorted(candidates, key=levels.__getitem__):
            values = [(name, identity(value)) for name, value in row.parameters.items()]
            brought = set(itertools.combinations(values, level + 1))
            if not brought <= seen:
                seen |= brought
                levels[row] = min(levels[row], level)
    return sorted(ascending, key=lambda row: levels[row] * _WORTH_OF_NEWS + max(sizes[row] - _SMALL, 0))
