"""What the backward pass keeps between its kernels: two numbers for each query, and the sums for dQ in fp32.

Both are cut into blocks of queries, so that a block is one copy and no sequence shares one with the next.
The sums lie in the order in which a consumer's threads hold them, in two pieces of 64 by 64 to a block.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

from fa_kernels import replay, tiles
from fa_kernels.pieces import inside, sequence
from fa_kernels.problem import Problem, count, row_strides, strides

PIECE = tl.constexpr(64 * 64)

# fmt: off


@triton.jit
def first_block(
    batch: tl.tensor, q_start: tl.tensor, len_q: tl.tensor, BLOCK_M: tl.constexpr, VARIED: tl.constexpr
) -> tl.tensor:
    if VARIED:
        return q_start.to(tl.int32) // BLOCK_M + batch
    else:
        return batch * ((len_q + BLOCK_M - 1) // BLOCK_M)


@triton.jit
def _own_block(
    CuQ: tl.tensor, batches: tl.tensor, len_q: tl.tensor, heads: tl.tensor, BLOCK_M: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """Its sequence, head, first row, the rows from there on, and its place in the workspace.

    Last to first: what the main kernel needs first and wrote last is then still in the cache.
    """
    program = tl.num_programs(0) - 1 - tl.program_id(0)
    head, block = program % heads, program // heads
    if CuQ is None:
        batch = block // ((len_q + BLOCK_M - 1) // BLOCK_M)
    else:
        batch, past = block * 0, batches
        while past - batch > 1:
            middle = (batch + past) // 2
            begun = first_block(middle, tl.load(CuQ + middle), len_q, BLOCK_M, True) <= block
            batch, past = tl.where(begun, middle, batch), tl.where(begun, past, middle)
    q_start, len_q = sequence(CuQ, batch, len_q)
    first = (block - first_block(batch, q_start, len_q, BLOCK_M, CuQ is not None)) * BLOCK_M
    place = head.to(tl.int64) * (tl.num_programs(0) // heads) + block
    return batch.to(tl.int64), head.to(tl.int64), q_start + first, tl.where(first < 0, 0, len_q - first), place


@triton.jit(do_not_specialize=["batches", "len_q", "heads", "lse_batch", "lse_head"])
def _prepare(
    Out: tl.tensor, DOut: tl.tensor, Lse: tl.tensor, Delta: tl.tensor, Rows: tl.tensor, Sums: tl.tensor,
    Counter: tl.tensor,
    o_batch: tl.tensor, o_row: tl.tensor, o_head: tl.tensor, do_batch: tl.tensor, do_row: tl.tensor, do_head: tl.tensor,
    lse_batch: tl.tensor, lse_head: tl.tensor, CuQ: tl.tensor, batches: tl.tensor, len_q: tl.tensor,
    heads: tl.tensor, DIM: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_M: tl.constexpr,
) -> None:
    batch, head, first, remaining, place = _own_block(CuQ, batches, len_q, heads, BLOCK_M)
    each, dims = tl.arange(0, BLOCK_M), tl.arange(0, BLOCK_D)[None, :]
    rows, own = (first + each)[:, None], inside(each < remaining, DIM, BLOCK_D)
    out = tl.load(Out + batch * o_batch + head * o_head + rows * o_row + dims, own, 0.0)
    d_out = tl.load(DOut + batch * do_batch + head * do_head + rows * do_row + dims, own, 0.0)
    lse_at = batch * lse_batch + head * lse_head + first + each
    lse = tl.load(Lse + lse_at, each < remaining, float("inf"))
    delta = tl.sum(out.to(tl.float32) * d_out.to(tl.float32), 1)
    tl.store(Delta + lse_at, delta, each < remaining)  # for the sinks
    rows_at = Rows + place * (2 * BLOCK_M) + each // 64 * 128 + each % 64
    tl.store(rows_at, lse * 1.4426950408889634)
    tl.store(rows_at + 64, delta)
    if Sums is not None:
        tl.store(Sums + place * (2 * PIECE) + tl.arange(0, 2 * PIECE), 0.0)
    if tl.program_id(0) == 0:
        tl.store(Counter, 0)


@triton.jit(do_not_specialize=["batches", "len_q", "heads"])
def _finish(
    Sums: tl.tensor, DQ: tl.tensor, o_batch: tl.tensor, o_row: tl.tensor, o_head: tl.tensor, scale: tl.tensor,
    CuQ: tl.tensor, batches: tl.tensor, len_q: tl.tensor, heads: tl.tensor,
    DIM: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_M: tl.constexpr,
) -> None:
    batch, head, first, remaining, place = _own_block(CuQ, batches, len_q, heads, BLOCK_M)
    sums = tl.load(Sums + place * (2 * PIECE) + tl.arange(0, 2 * PIECE))
    sums = (sums * scale).to(DQ.dtype.element_ty).reshape(2, 8, 4, 8, 4, 2, 2)
    if BLOCK_D == 64:  # the pieces lie one above the other
        sums = sums.permute(0, 2, 5, 3, 1, 4, 6)
    else:
        sums = sums.permute(2, 5, 3, 0, 1, 4, 6)
    each = tl.arange(0, BLOCK_M)
    dq_at = DQ + batch * o_batch + head * o_head + (first + each)[:, None] * o_row + tl.arange(0, BLOCK_D)[None, :]
    tl.store(dq_at, sums.reshape(BLOCK_M, BLOCK_D), inside(each < remaining, DIM, BLOCK_D))


# fmt: on


class Workspace(NamedTuple):
    rows: torch.Tensor  # for each 64 queries, their log-sum-exp in base 2 and then their rowsum(dO * O)
    sums: torch.Tensor | None
    head_blocks: int
    block: int


def prepare(
    out: torch.Tensor,
    d_out: torch.Tensor,
    lse: torch.Tensor,
    delta: torch.Tensor,
    problem: Problem,
    counter: torch.Tensor,
    with_sums: bool,
) -> Workspace:
    """It also clears the counter of the tiles."""
    assert out.stride(-1) == d_out.stride(-1) == 1
    assert all(each is None or each.is_contiguous() for each in (lse, delta, problem.cu_q))
    heads, dim = out.shape[-2:]
    batch, block = problem.batch(out), 128 if dim <= 64 else 64
    head_blocks = batch * count(problem.len_q, block) if problem.cu_q is None else out.shape[0] // block + batch
    rows = replay.made(lse.new_empty(heads * head_blocks * 2 * block))
    sums = replay.made(lse.new_empty(heads * head_blocks * 2 * PIECE.value // 256, 256)) if with_sums else None
    replay.launch(
        _prepare,
        (heads * head_blocks,),
        *(out, d_out, lse, delta, rows, sums, counter, *strides(out), *strides(d_out), *row_strides(lse)),
        *(problem.cu_q, batch, problem.len_q, heads, dim, tiles.padded(dim), block),
    )
    return Workspace(rows, sums, head_blocks, block)


def finish(space: Workspace, dq: torch.Tensor, problem: Problem) -> None:
    assert dq.stride(-1) == 1
    assert all(each is None or each.is_contiguous() for each in (space.sums, problem.cu_q))
    heads, dim = dq.shape[-2:]
    replay.launch(
        _finish,
        (heads * space.head_blocks,),
        *(space.sums, dq, *strides(dq), problem.scale),
        *(problem.cu_q, problem.batch(dq), problem.len_q, heads, dim, tiles.padded(dim), space.block),
    )
