"""What comes before decoding: new keys and values go into the cache, rotated if asked.

`_place` moves one token's heads per program. It writes the keys and the values into the cache, and the
rotated queries into a tensor of their own.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

from fa_kernels import replay, tiles
from fa_kernels.pieces import inside
from fa_kernels.problem import Problem, count, strides

_HEADS = 8  # per program

# fmt: off


@triton.jit(do_not_specialize=["length", "heads", "capacity", "angles", "advance", "table_batch", "page_size"])
def _place(
    Source: tl.tensor, Target: tl.tensor,
    s_batch: tl.tensor, s_row: tl.tensor, s_head: tl.tensor, t_batch: tl.tensor, t_row: tl.tensor, t_head: tl.tensor,
    length: tl.tensor, heads: tl.tensor, capacity: tl.tensor, Filled: tl.tensor, Slots: tl.tensor, Table: tl.tensor,
    table_batch: tl.tensor, page_size: tl.tensor, Cos: tl.tensor, Sin: tl.tensor, angles: tl.tensor, advance: tl.tensor,
    PAIRS: tl.constexpr, INTERLEAVED: tl.constexpr, APPEND: tl.constexpr,
    DIM: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_H: tl.constexpr,
) -> None:
    token = (tl.program_id(0) % length).to(tl.int64)
    batch = (tl.program_id(0) // length).to(tl.int64)
    position = tl.load(Filled + batch) + token * advance
    head = (tl.program_id(1) * BLOCK_H + tl.arange(0, BLOCK_H)).to(tl.int64)
    dims = tl.arange(0, BLOCK_D)
    own = inside(head < heads, DIM, BLOCK_D)
    rows = Source + batch * s_batch + token * s_row + head[:, None] * s_head
    values = tl.load(rows + dims[None, :], mask=own, other=0)
    if Cos is not None:
        if INTERLEAVED:
            pair, leads, partner = dims // 2, dims % 2 == 0, dims ^ 1
        else:
            pair, leads, partner = dims % PAIRS, dims < PAIRS, (dims + PAIRS) % (2 * PAIRS)
        turned = dims < 2 * PAIRS
        has_angle = turned & (position < angles)  # a token past the end of the table gets NaN
        cos = tl.load(Cos + position * PAIRS + pair, mask=has_angle, other=float("nan")).to(tl.float32)
        sin = tl.load(Sin + position * PAIRS + pair, mask=has_angle, other=0.0).to(tl.float32)
        others = tl.load(rows + partner[None, :], mask=own & turned[None, :], other=0.0).to(tl.float32)
        rotated = values.to(tl.float32) * cos[None, :] + others * tl.where(leads, -sin, sin)[None, :]
        values = tl.where(turned[None, :], rotated.to(values.dtype), values)
    slot, row = batch, token
    if APPEND:
        # A full cache does not take the token. The forward pass then makes NaN of the sequence's output.
        own = own & (position < capacity)
        row = position
        if Slots is not None:
            slot = tl.load(Slots + batch).to(tl.int64)
        if Table is not None:
            slot = tl.load(Table + batch * table_batch + row // page_size, mask=row < capacity, other=0).to(tl.int64)
            row = row % page_size
    tl.store(Target + slot * t_batch + row * t_row + head[:, None] * t_head + dims[None, :], values, mask=own)


@triton.jit(do_not_specialize=["batches", "appended"])
def _offsets(Filled: tl.tensor, Cu: tl.tensor, batches: tl.tensor, appended: tl.tensor, BLOCK: tl.constexpr) -> None:
    total = 0
    tl.store(Cu, total)
    for first in range(0, batches, BLOCK):
        each = first + tl.arange(0, BLOCK)
        lengths = tl.load(Filled + each, mask=each < batches, other=0) + appended
        tl.store(Cu + 1 + each, total + tl.cumsum(lengths, 0), mask=each < batches)
        total += tl.sum(lengths, 0)


# fmt: on


def offsets(filled: torch.Tensor, appended: int) -> torch.Tensor:
    """Return where each sequence's keys would start, if they lay end to end."""
    made = replay.made(filled.new_empty(len(filled) + 1))
    replay.launch(_offsets, (1,), filled, made, len(filled), appended, 256)
    return made


class Placing(NamedTuple):
    cos: torch.Tensor | None
    sin: torch.Tensor | None
    interleaved: bool
    filled: torch.Tensor | None
    slots: torch.Tensor | None
    problem: Problem

    def append(self, k: torch.Tensor, v: torch.Tensor, k_cache: torch.Tensor, v_cache: torch.Tensor) -> None:
        self._move(v, v_cache, rotate=False, append=True, advance=True)
        self._move(k, k_cache, rotate=True, append=True, advance=True)  # last, since v_cache can be a view of k_cache

    def rotated(self, q: torch.Tensor, *, advance: bool) -> torch.Tensor:
        made = replay.made(q.new_empty(q.shape))
        self._move(q, made, rotate=True, append=False, advance=advance)
        return made

    def _move(self, source: torch.Tensor, target: torch.Tensor, *, rotate: bool, append: bool, advance: bool) -> None:
        (batch, length, heads, dim), table = source.shape, self.problem.block_table
        angles, pairs = self.cos.shape if rotate and self.cos is not None else (0, 0)
        paging = (table, table.stride(0), target.shape[1]) if append and table is not None else (None, 0, 0)
        if source.numel():
            replay.launch(
                _place,
                (batch * length, count(heads, _HEADS)),
                *(source, target, *strides(source), *strides(target), length, heads, self.problem.len_k, self.filled),
                *(self.slots if append else None, *paging, *((self.cos, self.sin) if pairs else (None, None))),
                *(angles, int(advance), pairs, bool(pairs and self.interleaved), append),
                *(dim, tiles.padded(dim), _HEADS),
            )
