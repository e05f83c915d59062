"""Shares the keys of a batch out evenly among programs. The lengths are read on the GPU, so nothing waits for them.

The sequences' tiles of keys are laid end to end, and that line is cut into equal shares. A share has a program for
each KV head, so that the programs that run together read the same pages. A sequence within one share is finished
there. The parts of any other go to a workspace, and `_merge` joins them. A share can have two such parts: of a
sequence that began earlier, and of one that goes on.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

from fa_kernels import hopper, replay, tiles
from fa_kernels.pieces import extent, reach, sequence
from fa_kernels.problem import Problem, count, row_strides, strides

MOST_SEQUENCES = 1024
KEYS_TO_START = 128  # what it costs to begin a sequence

# fmt: off


@triton.jit
def tiles_of(
    len_q: tl.tensor, len_k: tl.tensor, most_queries: tl.tensor, left: tl.tensor, right: tl.tensor,
    BLOCK_N: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """A sequence's first tile, and how many it has. That is 0 only if it is none of this launch's."""
    lo, hi, _, _ = reach(len_k - len_q, len_k - 1, left, right, len_k, BLOCK_N)
    return lo, tl.where((len_q > 0) & (len_q <= most_queries), tl.maximum(hi - lo, 1), 0)


@triton.jit
def plan(
    Cuts: tl.tensor, batches: tl.tensor, CuQ: tl.tensor, CuK: tl.tensor, Filled: tl.tensor, Padding: tl.tensor,
    Table: tl.tensor, appended: tl.tensor, len_q: tl.tensor, len_k: tl.tensor, left: tl.tensor, right: tl.tensor,
    BLOCK_N: tl.constexpr, BLOCK_B: tl.constexpr, START: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Return this share's first sequence, how many it has, how far the first begins from its start, and its size."""
    each = tl.arange(0, BLOCK_B)
    _, own_q, _, own_k = extent(tl.minimum(each, batches - 1), CuQ, CuK, Filled, Padding, Table, appended, len_q, len_k)
    _, counts = tiles_of(own_q, own_k, len_q, left, right, BLOCK_N)
    counts = tl.where(each < batches, counts, 0)
    costs = tl.where(counts > 0, counts + START, 0)
    ends = tl.cumsum(costs, 0)
    size = tl.maximum(tl.cdiv(tl.sum(costs, 0), tl.num_programs(1)), START + 1)
    start = tl.program_id(1) * size
    if (tl.program_id(0) == 0) & (tl.program_id(1) == tl.num_programs(1) - 1):
        _list_cuts(Cuts, each, (ends - counts) // size, tl.where(counts > 0, ends - 1, 0) // size, BLOCK_B)
    first = tl.sum((ends <= start).to(tl.int32), 0)
    past = tl.sum(((ends - counts < start + size) & (each < batches)).to(tl.int32), 0)
    return first, past - first, tl.sum(tl.where(ends <= start, costs, 0), 0) - start, size


@triton.jit
def _list_cuts(Cuts: tl.tensor, batch: tl.tensor, first: tl.tensor, last: tl.tensor, BLOCK_B: tl.constexpr) -> None:
    """List each sequence with its first and last share. Those that are cut come first."""
    is_cut = (last > first).to(tl.int32)
    cut_so_far = tl.cumsum(is_cut, 0)
    entry = Cuts + 3 * tl.where(last > first, cut_so_far - 1, BLOCK_B - 1 - batch + cut_so_far)
    tl.store(entry, batch)
    tl.store(entry + 1, first)
    tl.store(entry + 2, last)


@triton.jit(do_not_specialize=["len_q", "heads", "lse_batch", "lse_head"])
def _merge(
    Parts: tl.tensor, PartLse: tl.tensor, Cuts: tl.tensor, Out: tl.tensor, Lse: tl.tensor,
    o_batch: tl.tensor, o_row: tl.tensor, o_head: tl.tensor, lse_batch: tl.tensor, lse_head: tl.tensor,
    CuQ: tl.tensor, len_q: tl.tensor, heads: tl.tensor,
    DIM: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_R: tl.constexpr, BLOCK_S: tl.constexpr, EARLY: tl.constexpr,
) -> None:
    """A program takes some dims of some rows of one sequence. A row is one head of one query."""
    if EARLY:  # it was started while the parts were still being written
        tl.inline_asm_elementwise("griddepcontrol.wait;", "=r,~{memory}", [], tl.int32, is_pure=False, pack=1)
    entry = Cuts + 3 * tl.program_id(1)
    batch, first, last = tl.load(entry), tl.load(entry + 1), tl.load(entry + 2)
    if last <= first:
        return
    q_start, own_q = sequence(CuQ, batch, len_q)
    rows = tl.program_id(0) * BLOCK_R + tl.arange(0, BLOCK_R)
    query, head = rows // heads, rows % heads
    present = (query < own_q)[:, None, None]
    dims = tl.program_id(2) * BLOCK_D + tl.arange(0, BLOCK_D)[None, None, :]
    top = tl.full([BLOCK_R, 1, 1], -1e30, tl.float32)
    total, acc = tl.zeros_like(top), tl.zeros([BLOCK_R, 1, BLOCK_D], tl.float32)
    for start in range(first, last + 1, BLOCK_S):
        shares = start + tl.arange(0, BLOCK_S)[None, :, None]
        at = (2 * shares + (shares == first)).to(tl.int64) * (len_q * heads) + rows[:, None, None]
        parts = tl.load(Parts + at * DIM + dims, mask=present & (shares <= last) & (dims < DIM), other=0.0)
        lse = tl.load(PartLse + at, mask=present & (shares <= last), other=float("-inf"))
        new_top = tl.maximum(top, tl.max(lse, 1, keep_dims=True))
        weights, shrink = tl.exp2(lse - new_top), tl.exp2(top - new_top)
        total = total * shrink + tl.sum(weights, 1, keep_dims=True)
        acc = acc * shrink + tl.sum(parts * weights, 1, keep_dims=True)
        top = new_top
    o_at = batch.to(tl.int64) * o_batch + (q_start + query) * o_row + head.to(tl.int64) * o_head
    out = (acc / tl.where(total == 0, 1.0, total)).to(Out.dtype.element_ty)
    tl.store(Out + o_at[:, None, None] + dims, out, mask=present & (dims < DIM))
    lse_at = batch.to(tl.int64) * lse_batch + head.to(tl.int64) * lse_head + q_start + query
    whole = tl.where(total == 0, float("inf"), (top + tl.log2(total)) * 0.6931471805599453)
    tl.store(Lse + lse_at[:, None, None], whole, mask=present & (tl.program_id(2) == 0))


# fmt: on


class Workspace(NamedTuple):
    parts: torch.Tensor  # by share, by the two parts of it, and then by query, head and dim
    lse: torch.Tensor  # in base 2
    cuts: torch.Tensor


def block_of_sequences(batch: int) -> int:
    return 256 if batch <= 256 else MOST_SEQUENCES


def workspace(out: torch.Tensor, problem: Problem, shares: int) -> Workspace:
    rows = (shares, 2, problem.len_q, out.shape[-2])
    shapes = ((*rows, out.shape[-1]), torch.float32), (rows, torch.float32)
    cuts = (block_of_sequences(problem.batch(out)), 3), torch.int32
    return Workspace(*(replay.made(out.new_empty(shape, dtype=dtype)) for shape, dtype in (*shapes, cuts)))


def _tile_for_merging(parts: float) -> tuple[int, int]:
    """How many parts to load at once, and how many elements of each. Every further load would wait for the last."""
    if parts > 12:
        return 64, 128
    return (16, 512) if parts > 3 else (4, 512)


def merge(space: Workspace, out: torch.Tensor, lse: torch.Tensor, problem: Problem) -> None:
    shares, batch, (heads, dim) = len(space.parts), problem.batch(out), out.shape[-2:]
    at_once, elements = _tile_for_merging(shares / batch)
    width = min(tiles.padded(dim), elements)
    rows = elements // width
    early = {"EARLY": True, "launch_pdl": True} if hopper.is_here(out.device) else {"EARLY": False}
    replay.launch(
        _merge,
        (count(problem.len_q * heads, rows), min(batch, shares - 1), count(dim, width)),
        *(*space, out, lse, *strides(out), *row_strides(lse), problem.cu_q, problem.len_q, heads),
        *(dim, width, rows, at_once),
        num_stages=1,
        **early,
    )
