"""Shares out a group of query heads among programs.

That pays where too few tiles of keys would leave processors idle, and for a large group under a long causal mask.
Each share stores its own dK and dV in fp32, and a last kernel adds them up. So the results still repeat bit for bit.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from fa_kernels import device, hopper, replay, tiles
from fa_kernels.hopper import schedule, scores
from fa_kernels.hopper.schedule import Tile
from fa_kernels.problem import Problem, count

# fmt: off


class Groups(NamedTuple):
    size: gl.tensor
    shares: gl.tensor  # a tile's head counts them all
    kv_heads: gl.tensor
    Parts: gl.tensor  # by key, head, share and then dK and dV; None for one share


def plan(q: torch.Tensor, k: torch.Tensor, problem: Problem, block: int) -> Groups:
    kv_heads, size = k.shape[-2], q.shape[-2] // k.shape[-2]
    key_tiles = kv_heads * schedule.most_blocks(k, problem, block, problem.len_k)
    shares = hopper.shares(size, key_tiles, block, problem, device.gpu_of(q.device).processors)
    if shares == 1:
        return Groups(size, 1, kv_heads, None)
    parts = k.new_empty((*k.shape[:-1], shares, 2, tiles.padded(k.shape[-1])), dtype=torch.float32)
    return Groups(size, shares, kv_heads, replay.made(parts))


@gluon.jit
def heads(groups: Groups, tile: Tile) -> tuple[gl.tensor, gl.tensor, gl.tensor]:
    """A tile's KV head, and its query heads [first, past)."""
    if groups.Parts is None:
        return tile.head, tile.head * groups.size, (tile.head + 1) * groups.size
    else:
        first, past = tile.head * groups.size // groups.shares, (tile.head + 1) * groups.size // groups.shares
        return tile.head // groups.shares, first, past


@gluon.jit
def advance(head: gl.tensor, step: gl.tensor, lo: gl.tensor, hi: gl.tensor) -> tuple[gl.tensor, gl.tensor]:
    """Go through the steps of one head, and then on to the next head."""
    wraps = step + 1 == hi
    return gl.where(wraps, head + 1, head), gl.where(wraps, lo, step + 1)


@gluon.jit
def store(
    groups: Groups, tile: Tile, first: gl.tensor, values: gl.tensor, COLUMN: gl.constexpr, BLOCK_D: gl.constexpr,
    IS_DV: gl.constexpr, VARIED: gl.constexpr,
) -> None:
    """The values go into rows of BLOCK_D, from COLUMN on."""
    keys = first + scores.rows(values)
    before = tile.start if VARIED else tile.batch * tile.length
    place = ((before + keys).to(gl.int64) * (groups.kv_heads * groups.shares) + tile.head) * 2 + IS_DV
    dims = COLUMN + gl.arange(0, values.shape[1], gl.SliceLayout(0, values.type.layout))
    gl.store((groups.Parts + place * BLOCK_D)[:, None] + dims[None, :], values, mask=(keys < tile.length)[:, None])


@triton.jit(do_not_specialize=["rows", "shares"])
def _add_shares(
    Parts: tl.tensor, DK: tl.tensor, DV: tl.tensor, rows: tl.tensor, shares: tl.tensor,
    DIM: tl.constexpr, DIM_V: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_R: tl.constexpr,
) -> None:
    """A row is one head of one key."""
    row = (tl.program_id(0).to(tl.int64) * BLOCK_R + tl.arange(0, BLOCK_R))[:, None]
    dims = tl.arange(0, BLOCK_D)[None, :]
    own, own_v = (row < rows) & (dims < DIM), (row < rows) & (dims < DIM_V)
    dk, dv = tl.zeros([BLOCK_R, BLOCK_D], tl.float32), tl.zeros([BLOCK_R, BLOCK_D], tl.float32)
    for share in range(shares):
        at = Parts + (row * shares + share) * (2 * BLOCK_D) + dims
        dk += tl.load(at, own, 0.0)
        dv += tl.load(at + BLOCK_D, own_v, 0.0)
    tl.store(DK + row * DIM + dims, dk.to(DK.dtype.element_ty), own)
    tl.store(DV + row * DIM_V + dims, dv.to(DV.dtype.element_ty), own_v)


# fmt: on


def finish(groups: Groups, dk: torch.Tensor, dv: torch.Tensor) -> None:
    if groups.Parts is not None:
        dim, padded = dk.shape[-1], tiles.padded(dk.shape[-1])
        rows, block = dk.numel() // dim, 1024 // padded
        sizes = (dim, dv.shape[-1], padded, block)
        replay.launch(_add_shares, (count(rows, block),), groups.Parts, dk, dv, rows, groups.shares, *sizes)
