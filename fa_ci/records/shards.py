"""Splits tests among shards. Every shard computes the whole split by itself, from the same inputs."""

from __future__ import annotations

import bisect
import heapq
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")

MAX_SHARDS = 256  # the most jobs that GitHub runs from one matrix
SHARD_VARIABLE = "FA_CI_SHARD"
_LEAST_SECONDS = 0.001  # tests that were recorded as taking no time still have to spread
_EVEN_ENOUGH = 1.01
_MAX_TRADES = 200


@dataclass(frozen=True)
class Shard:
    index: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> Shard:
        match = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
            raise ValueError(f"expected I/N with 1 <= I <= N <= {MAX_SHARDS}, such as 1/4, not '{text}'")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"

    def deal(self, items: Sequence[T]) -> Sequence[T]:
        """Return this shard's share of things that have no recorded duration."""
        return items[self.index - 1 :: self.count]


def split(
    ids: Iterable[str], durations: Mapping[str, float], loads: Sequence[float]
) -> tuple[list[list[str]], list[float]]:
    """Return each shard's tests and its new load, given the seconds of work that it has already.

    The longest test goes to the lightest shard. One with no record counts as a typical one, so with no
    records at all they are dealt out in turn. The order of `ids` makes no difference.
    """
    names = sorted(set(ids))
    known = [durations[name] for name in names if name in durations]
    typical = statistics.median(known) if known else 1.0
    work = [(max(durations.get(name, typical), _LEAST_SECONDS), name) for name in names]
    shares: list[list[tuple[float, str]]] = [[] for _ in loads]
    lightest = sorted((load, shard) for shard, load in enumerate(loads))
    for item in sorted(work, key=lambda item: -item[0]):
        load, shard = lightest[0]
        shares[shard].append(item)
        heapq.heapreplace(lightest, (load + item[0], shard))
    totals = [load for load, _ in sorted(lightest, key=lambda each: each[1])]
    for _ in range(_MAX_TRADES):
        if max(totals) <= _EVEN_ENOUGH * statistics.fmean(totals) or not _trade(shares, totals):
            break
    return [[name for _, name in share] for share in shares], totals


def _trade(shares: list[list[tuple[float, str]]], totals: list[float]) -> bool:
    """Relieve the heaviest shard by its best swap or move. With few, long tests, this mends up to a quarter."""
    heavy = totals.index(max(totals))
    best = None
    for other, share in enumerate(shares):
        gap = totals[heavy] - totals[other]
        offers = [(0.0, ""), *sorted(share)]
        for given in shares[heavy] if gap > 0 else ():
            at = bisect.bisect(offers, (given[0] - gap / 2, ""))
            for taken in offers[max(at - 1, 0) : at + 1]:
                moved = given[0] - taken[0]
                gain = min(moved, gap - moved)
                if gain > _LEAST_SECONDS and (best is None or gain > best[0]):
                    best = gain, other, given, taken
    if best is None:
        return False
    _, other, given, taken = best
    moves = [(heavy, other, given)]
    if taken[0]:  # else it is a move and no swap
        moves.append((other, heavy, taken))
    for source, destination, item in moves:
        shares[source].remove(item)
        shares[destination].append(item)
        totals[source] -= item[0]
        totals[destination] += item[0]
    return True
