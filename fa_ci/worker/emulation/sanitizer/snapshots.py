"""Copies of the memory that a launch can reach, and how two of them differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from fa_ci.records.findings import Layout
from fa_ci.worker.emulation.interpreter.floats import Array
from fa_ci.worker.emulation.sanitizer import poison, storages

Contents = dict[int, Array]  # the bytes of each storage, by torch's number for it

# Of a tensor's largest value. Other tiles round differently, and fp32 results often come from 16-bit steps.
_TOLERANCE = 0.05
_FP8_TOLERANCE = 0.26
_NOISE = 1e-4


def take(reachable: dict[int, Any]) -> Contents:
    return {key: storages.bytes_of(storage).copy() for key, storage in reachable.items()}


def restore(reachable: dict[int, Any], contents: Contents) -> None:
    for key, storage in reachable.items():
        storages.bytes_of(storage)[:] = contents[key]


@dataclass(frozen=True)
class Difference:
    argument: str
    element: str
    first: str
    second: str
    count: int


def difference(
    views: Sequence[tuple[Layout, Any]], first: Array, second: Array, *, may_be_parts: bool
) -> Difference | None:
    """Compare two states of an allocation. `views` are the layouts and dtypes of the arguments in it.

    With `may_be_parts`, the two can hold partial sums for different numbers of tiles.
    """
    if (first == second).all():
        return None
    dtype = views[0][1]
    with storages.unseen():
        (one, one_unwritten), (other, other_unwritten) = _numbers(first, dtype), _numbers(second, dtype)
        largest = max(float(each.nan_to_num(0, 0, 0).abs().max()) for each in (one, other))
        same = (one == other) | (one.isnan() & other.isnan()) | ((one - other).abs() <= _allowed(dtype, largest))
        # A larger tile also fills padding that a smaller one leaves alone.
        same |= (one_unwritten & _is_filler(other)) | (other_unwritten & _is_filler(one))
        if same.all() or (may_be_parts and _are_parts_of_one_whole(one, other, largest)):
            return None
        at = int((~same).to(torch.uint8).argmax())
        offset = at * dtype.itemsize
        layouts = [layout for layout, _ in views]
        before = [each for each in layouts if each.address <= each.start + offset] or layouts
        layout = max(before, key=lambda each: each.address)
        return Difference(
            argument=layout.name,
            element=layout.element_at(offset),
            first="nothing" if one_unwritten[at] else f"{float(one[at]):.4g}",
            second="nothing" if other_unwritten[at] else f"{float(other[at]):.4g}",
            count=int((~same).sum()),
        )


def _numbers(contents: Array, dtype: Any) -> tuple[Any, Any]:
    """Return the values, with NaN for those that are unwritten, and which those are."""
    size = dtype.itemsize
    whole = contents[: contents.size // size * size]
    values = torch.from_numpy(whole).view(dtype).double()
    if not poison.is_evident(size, is_float=dtype.is_floating_point):
        return values, torch.zeros_like(values, dtype=torch.bool)
    unwritten = torch.from_numpy(poison.in_values(whole.view(f"u{size}")))
    return values.masked_fill(unwritten, float("nan")), unwritten


def _allowed(dtype: Any, largest: float) -> float:
    if dtype.is_floating_point:
        return _NOISE + largest * (_FP8_TOLERANCE if dtype.itemsize == 1 else _TOLERANCE)
    return 1 if dtype == torch.int8 else 0  # a quantised value can round either way


def _is_filler(values: Any) -> Any:
    return (values == 0) | values.isinf()


def _are_parts_of_one_whole(one: Any, other: Any, largest: float) -> bool:
    parts = [each[each.isfinite() & (each != 0)] for each in (one, other)]
    if len(parts[0]) == len(parts[1]) or not all(map(len, parts)):
        return False
    return abs(float(parts[0].sum() - parts[1].sum())) <= largest * _TOLERANCE / 10
