"""Judges a variant of a launch by the exact result.

The exact result is that of the first run with every float held in fp64. How far the first run is from it shows how
much rounding matters at each place. A variant may be a few times as far.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import torch

from fa_ci.records.findings import Layout
from fa_ci.worker import measuring
from fa_ci.worker.executors.source.programs import Array
from fa_ci.worker.sanitizer import poison

_FEW = 4
_NEIGHBOURS = 128  # elements whose errors stand for each other's
_TURNS_OF_ATOMICS = 4  # times the error of one rounding, where each program rounds what it adds to memory
_ROUNDINGS_OF_A_SUM = 32  # in fp32, which another order of its terms can cost even if the first run was lucky


@dataclass
class Output:
    """A storage that a launch writes."""

    dtype: Any
    layouts: list[Layout] = field(default_factory=list)  # of the arguments in it
    is_updated: bool = False  # by atomics
    positions: Array | None = None  # of the elements in the storage, if only some of them are judged
    has_one_tiling: bool = False  # the variants have the same tiles, so none pads more or quantises in other blocks


@dataclass(frozen=True)
class Difference:
    argument: str
    element: str
    first: str
    second: str
    count: int
    measures: dict[str, float]


@dataclass(frozen=True)
class _Values:
    numbers: Any  # with NaN where nothing is written
    unwritten: Any

    @classmethod
    def of(cls, contents: Array, dtype: Any) -> _Values:
        size = dtype.itemsize
        whole = contents[: contents.size // size * size]
        numbers = (
            torch.from_numpy(whole)
            .view(dtype)
            .to(torch.float32 if dtype.is_floating_point and size <= 4 else torch.float64)
        )
        if not poison.is_evident(size, is_float=dtype.is_floating_point):
            return cls(numbers, torch.zeros_like(numbers, dtype=torch.bool))
        unwritten = torch.from_numpy(poison.in_values(whole.view(f"u{size}")))
        return cls(numbers.masked_fill(unwritten, float("nan")), unwritten)


class Judge:
    """Compares states of one output. `start` is the one before the launch."""

    def __init__(self, output: Output, start: Array, first: Array, exact: Array) -> None:
        self._output, self._first, self._exact = output, first, exact
        self._start, found, wanted = (_Values.of(each, output.dtype).numbers for each in (start, first, exact))
        self._exact_numbers = torch.where(wanted.isfinite() & found.isfinite(), wanted, found)
        self._size = self._exact_numbers.nan_to_num(0, 0, 0).abs()
        self._error = (found - self._exact_numbers).nan_to_num(0, 0, 0).abs()
        self._written = int((~_are_same(found, self._start)).sum())
        self._allowed = self._allowance(self._error)

    def difference(self, one: Array, other: Array, *, may_be_parts: bool = True) -> Difference | None:
        """With `may_be_parts`, the two can hold partial sums for different numbers of tiles."""
        if one is other:
            return None
        ours, theirs = _Values.of(one, self._output.dtype), _Values.of(other, self._output.dtype)
        differs = self._differing(one, other, ours, theirs)
        if not differs.any() or (may_be_parts and self._are_parts_of_one_whole(ours, theirs, differs)):
            return None
        return self._described(ours, theirs, differs)

    def is_as_sensitive(self, variant: Array, disturbed: Array) -> bool:
        """Excuse a variant if disturbing the last bits of the inputs moves the result about as far.

        Where terms cancel, it moves the same elements. Where values lie at a threshold, such as a tie or a step of a
        quantiser, it makes as many others jump.
        """
        ours, first, other = (_Values.of(each, self._output.dtype) for each in (variant, self._first, disturbed))
        found, moved = (_distances(each.numbers, first.numbers) for each in (ours, other))
        unexplained = found[
            self._differing(variant, self._first, ours, first) & (found > _FEW * _largest_nearby(moved))
        ]
        jumps = moved.masked_fill(moved <= self._allowed, 0).topk(len(unexplained)).values
        return bool((unexplained.sort(descending=True).values <= _FEW * jumps).all())

    def _differing(self, one: Array, other: Array, ours: _Values, theirs: _Values) -> Any:
        numbers = [
            self._exact_numbers if each is self._first else values.numbers
            for each, values in ((one, ours), (other, theirs))
        ]
        near = _are_same(ours.numbers, theirs.numbers) | ((numbers[0] - numbers[1]).abs() <= self._allowed)
        differs = ~near | (ours.unwritten != theirs.unwritten)
        return differs if self._output.has_one_tiling else differs & ~_is_padding(ours, theirs)

    def is_only_rounded_otherwise(self, variant: Array, its_exact: Array) -> bool:
        """Excuse a variant that computes the same when nothing is rounded, unless it rounds far worse.

        The first run can be close by luck, above all if it writes few elements.
        """
        found, exact, first_exact = (
            _Values.of(each, self._output.dtype).numbers for each in (variant, its_exact, self._exact)
        )
        if not (
            _are_same(exact, first_exact) | ((exact - first_exact).abs() <= self._allowance(self._error * 0))
        ).all():
            return False
        if not self._output.dtype.is_floating_point:
            return True
        largest = max(float(self._error.max()), float(self._size.max()) * max(self._rounding(), 2.0**-15))
        luck = max(1, _NEIGHBOURS // max(self._written, 1))
        first = _Values.of(self._first, self._output.dtype).numbers
        return bool((_are_same(found, first) | ((found - exact).abs() <= _FEW * luck * largest)).all())

    def padding(self, one: Array, other: Array) -> tuple[Difference, Array] | None:
        """Return the elements that one of the two leaves unwritten, and where the other writes 0 or an infinity."""
        ours, theirs = _Values.of(one, self._output.dtype), _Values.of(other, self._output.dtype)
        elements = _is_padding(ours, theirs)
        return (self._described(ours, theirs, elements), elements.numpy()) if elements.any() else None

    def _rounding(self) -> float:
        return float(torch.finfo(self._output.dtype).eps / 2 * (_TURNS_OF_ATOMICS if self._output.is_updated else 1))

    def _allowance(self, error: Any) -> Any:
        dtype = self._output.dtype
        if not dtype.is_floating_point:
            may_round_either_way = dtype == torch.int8 and not self._output.has_one_tiling  # it is quantised
            return 1 if may_round_either_way else 0
        size, of_a_sum = _largest_nearby(self._size), _ROUNDINGS_OF_A_SUM * min(torch.finfo(dtype).eps, 2.0**-23)
        everywhere = max(self._typical(error), of_a_sum * self._typical(self._size))
        return _FEW * torch.maximum(_largest_nearby(error), size * max(self._rounding(), of_a_sum)).clamp(
            min=everywhere
        )

    def _typical(self, sizes: Any) -> float:
        """Take the mean, which a few huge values such as those of a mask do not decide."""
        moderate = sizes[(sizes > 0) & (sizes < 1e9)]
        return float(moderate.sum(dtype=torch.float64)) / max(self._written, len(moderate), 1)

    def _are_parts_of_one_whole(self, ours: _Values, theirs: _Values, differs: Any) -> bool:
        """Parts fill different numbers of elements, with other values, and leave the zeros of the rest alone."""
        filled = [each.numbers.isfinite() & (each.numbers != 0) for each in (ours, theirs)]
        if (ours.unwritten != theirs.unwritten).any() or filled[0].sum() == filled[1].sum():
            return False
        if not (differs & filled[0] & filled[1]).any() or not self._output.dtype.is_floating_point:
            return bool((differs & filled[0] & filled[1]).any() and ours.numbers.nansum() == theirs.numbers.nansum())
        totals = [
            float(each.numbers[where].sum(dtype=torch.float64))
            for each, where in zip((ours, theirs), filled, strict=True)
        ]
        return abs(totals[0] - totals[1]) <= float(self._allowed[filled[0] | filled[1]].double().norm())

    def _described(self, ours: _Values, theirs: _Values, elements: Any) -> Difference:
        at = int(elements.to(torch.uint8).argmax())
        position = at if self._output.positions is None else int(self._output.positions[at])
        offset, layouts = position * self._output.dtype.itemsize, self._output.layouts
        before = [each for each in layouts if each.address <= each.start + offset] or layouts
        layout = max(before, key=lambda each: each.address)
        first, second = (
            "nothing" if each.unwritten[at] else f"{float(each.numbers[at]):.4g}" for each in (ours, theirs)
        )
        if first == second:
            first, second = (f"{float(each.numbers[at]):.9g}" for each in (ours, theirs))
        measures = measuring.of_a_difference(ours.numbers, theirs.numbers)
        return Difference(layout.name, layout.element_at(offset), first, second, int(elements.sum()), measures)


def _are_same(one: Any, other: Any) -> Any:
    return (one == other) | (one.isnan() & other.isnan())


def _distances(one: Any, other: Any) -> Any:
    return (one - other).abs().nan_to_num(math.inf, math.inf).masked_fill(_are_same(one, other), 0)


def _is_padding(ours: _Values, theirs: _Values) -> Any:
    def is_filler(values: _Values) -> Any:
        return (values.numbers == 0) | values.numbers.isinf()

    return (ours.unwritten & is_filler(theirs)) | (theirs.unwritten & is_filler(ours))


def _largest_nearby(sizes: Any) -> Any:
    groups = torch.nn.functional.pad(sizes, (0, -len(sizes) % _NEIGHBOURS)).view(-1, _NEIGHBOURS)
    return groups.amax(1, keepdim=True).expand_as(groups).reshape(-1)[: len(sizes)]
