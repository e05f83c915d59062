"""The ways in which the same values can lie in memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Tensor = Any


def _room(like: Tensor, *shape: int) -> Tensor:
    """What lies between the values is far from them. As an index it is valid, so that reading it changes no more."""
    return like.new_full(shape, 77 if like.is_floating_point() else 0)


def as_given(values: Tensor, strides: tuple[int, ...]) -> Tensor:
    if 0 in strides or not values.numel():
        return values.clone()
    span = 1 + sum((size - 1) * stride for size, stride in zip(values.shape, strides, strict=True))
    return _room(values, span).as_strided(values.shape, strides).copy_(values)


def _sliced(values: Tensor) -> Tensor:
    *outer, width = values.shape
    return _room(values, *outer, 2 * width)[..., :width].copy_(values)


def _column(values: Tensor) -> Tensor:
    return _room(values, len(values), 2)[:, 0].copy_(values)


def _transposed(first: int, second: int) -> Callable[[Tensor], Tensor]:
    def arrange(values: Tensor) -> Tensor:
        return _room(values, *values.transpose(first, second).shape).transpose(first, second).copy_(values)

    return arrange


def _unaligned(values: Tensor) -> Tensor:
    return _room(values, values.numel() + 1)[1:].view(values.shape).copy_(values)


def _expanded(values: Tensor) -> Tensor:
    return values[:1].clone().expand(values.shape)


@dataclass(frozen=True)
class Arrangement:
    words: str
    code: str  # that a test can use, for a tensor named x
    arrange: Callable[[Tensor], Tensor]
    dims: range = range(2, 65)  # of the tensors that it is for
    repeats_a_row: bool = False  # then the result to compare with needs the same values

    def suits(self, values: Tensor) -> bool:
        if values.dim() not in self.dims or values.numel() < 2:
            return False
        if self.repeats_a_row:
            return values.is_floating_point() and len(values) > 1
        shape = [min(size, 2) for size in values.shape]
        sample = self.arrange(values.detach().new_zeros(shape))
        return not sample.is_contiguous() or sample.storage_offset() > 0


ALL = (
    Arrangement("a slice of a wider tensor", "torch.cat([x, x], -1)[..., : x.shape[-1]]", _sliced),
    Arrangement("a column of a matrix", "torch.stack([x, x], 1)[:, 0]", _column, dims=range(1, 2)),
    Arrangement("stored transposed", "x.mT.contiguous().mT", _transposed(-2, -1)),
    Arrangement(
        "stored with its first two axes swapped",
        "x.transpose(0, 1).contiguous().transpose(0, 1)",
        _transposed(0, 1),
        dims=range(3, 65),
    ),
    Arrangement("expanded from its first row", "x[:1].expand_as(x)", _expanded, range(1, 65), repeats_a_row=True),
    Arrangement(
        "at an unaligned start", "torch.cat([x.new_zeros(1), x.flatten()])[1:].view_as(x)", _unaligned, range(1, 65)
    ),
)
