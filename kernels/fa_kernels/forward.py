"""The forward pass: each program takes a tile of queries through their keys with an online softmax.

The same loop serves decoding. There, PACK query heads that share a KV head fill the rows of one tile,
and the keys can be cut into splits whose results `_merge` joins. Tensors are (batch, position, head,
dim), or (position, head, dim) with offsets, or pages of a cache; only the last stride must be 1.
"""

import math
from typing import NamedTuple

import torch
import triton
import triton.language as tl

from fa_kernels import device, hopper, replay, tiles
from fa_kernels.pieces import biased, inside, kept, offsets, reach, sequence, slope_of, squash, visible
from fa_kernels.problem import UNSPECIALISED, Problem, count, output_like, row_strides, rows_like, strides, value_dims

# fmt: off


@triton.jit(do_not_specialize=[*UNSPECIALISED, "lse_split", "table_batch", "appended", "splits"])
def _forward(
    Q: tl.tensor, K: tl.tensor, V: tl.tensor, Out: tl.tensor, Lse: tl.tensor,
    q_batch: tl.tensor, q_row: tl.tensor, q_head: tl.tensor, k_batch: tl.tensor, k_row: tl.tensor, k_head: tl.tensor,
    v_batch: tl.tensor, v_row: tl.tensor, v_head: tl.tensor, o_batch: tl.tensor, o_row: tl.tensor, o_head: tl.tensor,
    lse_batch: tl.tensor, lse_head: tl.tensor, o_split: tl.tensor, lse_split: tl.tensor, splits: tl.tensor,
    Filled: tl.tensor, Slots: tl.tensor, Padding: tl.tensor, appended: tl.tensor,
    Table: tl.tensor, table_batch: tl.tensor, Sinks: tl.tensor,
    CuQ: tl.tensor, CuK: tl.tensor, Slopes: tl.tensor, Seed: tl.tensor, len_q: tl.tensor, len_k: tl.tensor,
    heads: tl.tensor, group: tl.tensor, left: tl.tensor, right: tl.tensor, slopes_batch: tl.tensor,
    drop_below: tl.tensor, gain: tl.tensor, cap_gain: tl.tensor, keep_gain: tl.tensor,
    CAPPED: tl.constexpr, DIM: tl.constexpr, BLOCK_D: tl.constexpr, WIDE: tl.constexpr, LATE_GAIN: tl.constexpr,
    PACK: tl.constexpr, PAGE: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
    DIM_V: tl.constexpr, BLOCK_V: tl.constexpr,
) -> None:
    program = tl.program_id(0)
    blocks = (len_q * PACK + BLOCK_M - 1) // BLOCK_M
    first_row = (blocks - 1 - program % blocks) * BLOCK_M  # under a causal mask, the longest go first
    first_head = program // blocks % (heads // PACK) * PACK
    batch = program // blocks // (heads // PACK)
    q_start, len_q = sequence(CuQ, batch, len_q)
    if first_row >= len_q * PACK:
        return
    k_start, len_k = sequence(CuK, batch, len_k)
    slot = batch.to(tl.int64)
    if Filled is not None:
        len_k = tl.minimum(tl.load(Filled + batch) + appended, len_k)
    elif Table is not None:  # the lengths are on the GPU, so only here can they be held against the table
        len_k = tl.minimum(len_k, table_batch * PAGE)
    if Slots is not None:
        slot = tl.load(Slots + batch).to(tl.int64)
    if Padding is not None:
        padding = tl.load(Padding + batch)
        k_start += padding
        len_k -= padding
    K += (first_head // group).to(tl.int64) * k_head
    V += (first_head // group).to(tl.int64) * v_head
    if Table is None:
        K += slot * k_batch + k_start * k_row
        V += slot * v_batch + k_start * v_row

    rows = first_row + tl.arange(0, BLOCK_M)
    queries = rows // PACK
    head = first_head + rows % PACK
    positions = (queries + len_k - len_q)[:, None]
    dims = tl.arange(0, BLOCK_D)[None, :]
    q_at = batch.to(tl.int64) * q_batch + (q_start + queries) * q_row + head.to(tl.int64) * q_head
    q = tl.load(Q + q_at[:, None] + dims, mask=inside(queries < len_q, DIM, BLOCK_D), other=0.0)
    slope = slope_of(Slopes, batch, slopes_batch, head)[:, None]

    last = tl.minimum((first_row + BLOCK_M - 1) // PACK, len_q - 1)
    shift = len_k - len_q
    lo, hi, clear_lo, clear_hi = reach(first_row // PACK + shift, last + shift, left, right, len_k, BLOCK_N)
    share = (tl.maximum(hi - lo, 0) + splits - 1) // splits
    lo += tl.program_id(1) * share
    hi = tl.minimum(hi, lo + share)

    k_at = offsets(k_row, BLOCK_N, BLOCK_D, WIDE)
    v_at = offsets(v_row, BLOCK_N, BLOCK_V, WIDE)
    acc = tl.zeros([BLOCK_M, BLOCK_V], tl.float32)
    top = tl.full([BLOCK_M], -1e30, tl.float32)  # finite, so that a fully masked tile gives zeros and no NaN
    total = tl.zeros([BLOCK_M], tl.float32)
    for step in range(lo, hi):
        start = tl.full([], BLOCK_N, tl.int32) * step
        keys = start + tl.arange(0, BLOCK_N)
        if Table is None:
            k_tile = K + start.to(tl.int64) * k_row
            v_tile = V + start.to(tl.int64) * v_row
        else:
            page = tl.load(Table + slot * table_batch + start // PAGE).to(tl.int64)
            k_tile = K + page * k_batch + (start % PAGE).to(tl.int64) * k_row
            v_tile = V + page * v_batch + (start % PAGE).to(tl.int64) * v_row
        present = inside(keys < len_k, DIM, BLOCK_D)
        k = tl.load(k_tile + k_at, mask=present, other=0.0)
        scores = squash(tl.dot(q, tl.trans(k)), cap_gain, CAPPED)
        if not LATE_GAIN:
            scores = biased(scores * gain, positions, keys[None, :], slope, Slopes)
        if (clear_lo > step) | (clear_hi <= step):
            scores = tl.where(visible(positions, keys[None, :], left, right, len_k), scores, float("-inf"))
        if LATE_GAIN:  # scaling and subtracting are then one instruction
            new_top = tl.maximum(top, tl.max(scores, 1) * gain)
            weights = tl.exp2(scores * gain - new_top[:, None])
        else:
            new_top = tl.maximum(top, tl.max(scores, 1))
            weights = tl.exp2(scores - new_top[:, None])
        shrink = tl.exp2(top - new_top)
        total = total * shrink + tl.sum(weights, 1)
        top = new_top
        if Seed is not None:
            weights = tl.where(kept(Seed, batch, head[:, None], positions, keys[None, :], drop_below), weights, 0.0)
        v = tl.load(v_tile + v_at, mask=inside(keys < len_k, DIM_V, BLOCK_V), other=0.0)
        acc = tl.dot(weights.to(v.dtype), v, acc * shrink[:, None])

    if Sinks is not None:  # the first split alone counts it
        sink = tl.where(tl.program_id(1) == 0, tl.load(Sinks + head) * 1.4426950408889634, float("-inf"))
        new_top = tl.maximum(top, sink)
        acc *= tl.exp2(top - new_top)[:, None]
        total = total * tl.exp2(top - new_top) + tl.exp2(sink - new_top)
        top = new_top
    empty = total == 0
    total = tl.where(empty, 1.0, total)
    split = tl.program_id(1).to(tl.int64)
    o_at = split * o_split + batch.to(tl.int64) * o_batch + (q_start + queries) * o_row + head.to(tl.int64) * o_head
    out = (acc * (keep_gain / total)[:, None]).to(Out.dtype.element_ty)
    tl.store(Out + o_at[:, None] + tl.arange(0, BLOCK_V)[None, :], out, mask=inside(queries < len_q, DIM_V, BLOCK_V))
    lse = tl.where(empty, float("inf"), (top + tl.log2(total)) * 0.6931471805599453)  # as flash-attn has it
    lse_at = split * lse_split + batch.to(tl.int64) * lse_batch + head.to(tl.int64) * lse_head + q_start + queries
    tl.store(Lse + lse_at, lse, mask=queries < len_q)


@triton.jit(do_not_specialize=["splits", "len_q", "heads"])
def _merge(
    Parts: tl.tensor, PartLse: tl.tensor, Out: tl.tensor, Lse: tl.tensor, splits: tl.tensor, len_q: tl.tensor,
    heads: tl.tensor, DIM: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_S: tl.constexpr, EARLY: tl.constexpr,
) -> None:
    """A program per query and head. All four tensors are contiguous, the parts with a leading axis of splits."""
    row = tl.program_id(0).to(tl.int64)
    lse_row = (row // (len_q * heads) * heads + row % heads) * len_q + row // heads % len_q
    each = tl.arange(0, BLOCK_S)
    before = each.to(tl.int64) * tl.num_programs(0)
    if EARLY:  # it was started while the parts were still being written
        tl.inline_asm_elementwise("griddepcontrol.wait;", "=r,~{memory}", [], tl.int32, is_pure=False, pack=1)
    lse = tl.load(PartLse + before + lse_row, mask=each < splits, other=float("inf"))
    lse = tl.where(lse == float("inf"), float("-inf"), lse)  # a split that saw no key
    top = tl.maximum(tl.max(lse, 0), -1e30)
    weights = tl.exp(lse - top)
    total = tl.sum(weights, 0)
    dims = tl.arange(0, BLOCK_D)
    parts_at = (before + row)[:, None] * DIM + dims[None, :]
    parts = tl.load(Parts + parts_at, mask=inside(each < splits, DIM, BLOCK_D), other=0.0)
    out = tl.sum(parts * weights[:, None], 0) / tl.where(total == 0, 1.0, total)
    tl.store(Out + row * DIM + dims, out.to(Out.dtype.element_ty), mask=dims < DIM)
    tl.store(Lse + lse_row, tl.where(total == 0, float("inf"), top + tl.log(total)))


# fmt: on


class Decoding(NamedTuple):
    """How the keys lie in a cache."""

    filled: torch.Tensor | None
    slots: torch.Tensor | None
    padding: torch.Tensor | None
    appended: int
    splits: int  # 0: choose


def forward(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, problem: Problem, decoding: Decoding | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """The output and the log-sum-exp."""
    out, lse = replay.made(output_like(q, v)), replay.made(rows_like(q))
    if q.numel() == 0 or problem.len_q == 0:
        return out, lse
    gpu, heads, dim = device.gpu_of(q.device), q.shape[-2], max(q.shape[-1], v.shape[-1])
    pack = heads // k.shape[-2] if decoding else 1
    rows = problem.len_q * pack
    table, page = problem.block_table, k.shape[1] if problem.block_table is not None else 0
    tile = tiles.choose_decode(gpu, dim, rows, page) if decoding else tiles.choose(gpu, "forward", dim)
    programs = count(rows, tile.queries) * (heads // pack) * problem.batch(q)
    filled, slots, padding, appended, splits = decoding or Decoding(None, None, None, 0, 1)
    splits = min(splits, tiles.MAX_SPLITS) or tiles.choose_splits(gpu, programs, problem.len_k, tile)
    parts, part_lse = out, lse
    if splits > 1:
        parts, part_lse = (replay.made(lse.new_empty(splits, *each.shape)) for each in (out, lse))
    replay.launch(
        _forward,
        (programs, splits),
        *(q, k, v, parts, part_lse, *strides(q), *strides(k), *strides(v), *strides(out), *row_strides(lse)),
        *((0, 0, 1) if splits == 1 else (out.numel(), lse.numel(), splits)),
        *(filled, slots, padding, appended, table, 0 if table is None else table.shape[1], problem.sinks),
        **problem.arguments(q, k, v),
        **value_dims(q, v),
        LATE_GAIN=problem.slopes is None and (problem.softcap > 0 or problem.scale > 0),
        PACK=pack,
        PAGE=page,
        BLOCK_M=tile.queries,
        BLOCK_N=math.gcd(tile.keys, page),
        num_warps=tile.warps,
        num_stages=tile.stages,
    )
    if splits > 1:
        sizes = (v.shape[-1], tiles.padded(v.shape[-1]), tiles.padded(splits))
        early = {"EARLY": True, "launch_pdl": True} if hopper.is_here(q.device) else {"EARLY": False}
        replay.launch(_merge, (lse.numel(),), parts, part_lse, out, lse, splits, problem.len_q, heads, *sizes, **early)
    return out, lse
