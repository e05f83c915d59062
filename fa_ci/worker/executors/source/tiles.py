"""A tile is a view of some lanes of the machine. Broadcasts, transposes and slices only change the view."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

# What a lane holds. Narrower integers are held with their sign extended, and narrower floats as fp32.
Kind = Literal["i32", "i64", "f32", "f64"]
Shape = tuple[int, ...]


def is_wide(kind: Kind) -> bool:
    return kind in ("i64", "f64")


def width_of(kind: Kind) -> str:
    """Give the ending of the operations that move lanes, whatever these hold."""
    return "wide" if is_wide(kind) else "narrow"


@dataclass(eq=False)
class Register:
    size: int
    is_wide: bool
    is_fixed: bool = False  # Python fills it before the launch, and it keeps its lanes
    bits: int | None = None  # of a constant
    lane: int = -1  # the first one, once the program is assembled


@dataclass(eq=False, slots=True)
class Tile:
    kind: Kind
    shape: Shape
    strides: tuple[int, ...]  # 0 along an axis of size 1
    register: Register
    start: int = 0

    @classmethod
    def new(cls, kind: Kind, shape: Shape) -> Tile:
        return cls(kind, shape, dense_strides(shape), Register(math.prod(shape), is_wide(kind)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        return self.strides == dense_strides(self.shape)

    @property
    def is_uniform(self) -> bool:
        return not any(self.strides)

    @property
    def varies_along_rows(self) -> bool:
        return bool(self.strides and self.strides[-1])

    @property
    def constant(self) -> int | None:
        """Give the bits that every lane has, if they are known."""
        return self.register.bits

    def viewed(self, shape: Sequence[int], strides: Sequence[int], skipped: int = 0) -> Tile:
        steps = tuple(stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True))
        return Tile(self.kind, tuple(shape), steps, self.register, self.start + skipped)

    def as_kind(self, kind: Kind) -> Tile:
        """Take the same bits for another kind of the same width."""
        return Tile(kind, self.shape, self.strides, self.register, self.start)

    def broadcast(self, shape: Shape) -> Tile:
        if shape == self.shape:
            return self
        return Tile(self.kind, shape, (0,) * (len(shape) - len(self.shape)) + self.strides, self.register, self.start)

    def compact(self) -> Tile:
        """Undo its broadcasts."""
        return self.viewed(
            [size if step else 1 for size, step in zip(self.shape, self.strides, strict=True)], self.strides
        )

    def with_axis(self, axis: int) -> Tile:
        return self.viewed((*self.shape[:axis], 1, *self.shape[axis:]), (*self.strides[:axis], 0, *self.strides[axis:]))

    def without_axis(self, axis: int) -> Tile:
        """Take the first element along an axis."""
        return self.viewed(self.shape[:axis] + self.shape[axis + 1 :], self.strides[:axis] + self.strides[axis + 1 :])

    def permuted(self, order: Sequence[int]) -> Tile:
        return self.viewed([self.shape[axis] for axis in order], [self.strides[axis] for axis in order])

    def sliced(self, axis: int, first: int, count: int, step: int = 1) -> Tile:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        return self.viewed(shape, strides, first * self.strides[axis])

    def reshaped(self, shape: Shape) -> Tile | None:
        """Return None if no view has that shape."""
        runs = [(size, strides[0]) for size, strides in merged_axes(self.shape, [self.strides])]
        strides = []
        for size in reversed(shape):
            if size == 1:
                strides.append(0)
                continue
            left, stride = runs.pop(0)
            if left % size:
                return None
            strides.append(stride)
            if left > size:
                runs.insert(0, (left // size, stride * size))
        return self.viewed(shape, strides[::-1])


def dense_strides(shape: Shape) -> tuple[int, ...]:
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step if size > 1 else 0)
        step *= size
    return tuple(reversed(strides))


Axis = tuple[int, tuple[int, ...]]  # its size, and each operand's stride


def merged_axes(shape: Shape, strides_by_operand: Sequence[Sequence[int]]) -> list[Axis]:
    """Return the axes from the innermost on, with those merged that every operand steps through evenly."""
    axes: list[Axis] = []
    for axis in reversed(range(len(shape))):
        if shape[axis] == 1:
            continue
        strides = tuple(each[axis] for each in strides_by_operand)
        if axes and strides == tuple(axes[-1][0] * inner for inner in axes[-1][1]):
            axes[-1] = (axes[-1][0] * shape[axis], axes[-1][1])
        else:
            axes.append((shape[axis], strides))
    return axes
