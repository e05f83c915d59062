"""Tiles of pointers, block pointers and descriptors.

A tile of pointers is kept as two parts: one address for each row, and offsets along the rows. Most tiles have the same
offsets in every row, so they cost a column and a row where they would cost a matrix.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from fa_ci.worker.executors.source.code import Code
from fa_ci.worker.executors.source.tiles import Tile


@dataclass(eq=False)
class Source:
    """Where pointers can come from."""

    parameter: int | None = None
    is_unknown: bool = False
    others: list[Source] = field(default_factory=list)

    def parameters(self) -> frozenset[int] | None:
        """Return None if it can be any."""
        seen, waiting = {self}, [self]
        while waiting:
            new = set(waiting.pop().others) - seen
            seen |= new
            waiting += new
        if any(each.is_unknown for each in seen):
            return None
        return frozenset(each.parameter for each in seen if each.parameter is not None)


@dataclass(frozen=True, eq=False)
class Pointer:
    """A lane's address is `base + offsets * scale`."""

    base: Tile
    source: Source
    offsets: Tile | None = None
    scale: int = 1

    def moved(self, move: Callable[[Tile], Tile]) -> Pointer:
        return Pointer(move(self.base), self.source, self.offsets and move(self.offsets), self.scale)

    def addresses(self, code: Code) -> Tile:
        return _sum(code, self.base, self.offsets, self.scale) if self.offsets else self.base

    def arranged(self, code: Code) -> Pointer:
        """Make sure that only the offsets vary along the rows."""
        if self.base.varies_along_rows:
            return Pointer(code.constant("i64", 0).broadcast(self.base.shape), self.source, self.addresses(code))
        if self.offsets and not self.offsets.varies_along_rows:
            return Pointer(self.addresses(code), self.source)
        return self

    def advanced(self, code: Code, steps: Tile, size: int) -> Pointer:
        if steps.is_uniform:
            return replace(self, base=_sum(code, self.base, steps, size))
        pointer = self.arranged(code)
        if not steps.varies_along_rows:
            return replace(pointer, base=_sum(code, pointer.base, steps, size))
        if pointer.offsets is None:
            return Pointer(pointer.base, self.source, steps, size)
        earlier = _sum(code, code.constant("i64", 0), pointer.offsets, pointer.scale)
        return Pointer(pointer.base, self.source, _sum(code, earlier, steps, size))


def _sum(code: Code, base: Tile, steps: Tile, size: int) -> Tile:
    if any(own == 0 and other for own, other in zip(steps.strides, base.strides, strict=False)):
        return code.compute("add", base, _sum(code, code.constant("i64", 0), steps, size))  # scale the smaller tile
    return code.apply(f"advance_by_{steps.kind}", "i64", base, steps, options=[size])


@dataclass(frozen=True, eq=False)
class Window:
    """A block pointer or a descriptor: a tensor in memory, and a place in it. All its parts are scalars."""

    pointer: Pointer
    sizes: tuple[Tile, ...]  # these three have 64 bits, and count elements
    strides: tuple[Tile, ...]
    corner: tuple[Tile, ...]
    pads_with_nan: Tile

    @property
    def numbers(self) -> list[Tile]:
        return [*self.sizes, *self.strides, *self.corner, self.pads_with_nan]


Value = Tile | Pointer | Window
