"""The backward pass, in two kernels that recompute the weights from the log-sum-exp.

`_query_gradient` takes a tile of queries through their keys, and leaves delta = rowsum(dO * O) behind.
`_key_gradients` takes a tile of keys through the queries of every head in its group, on transposed
scores. Each output has one writer, so the result is always deterministic.

On Hopper the tiles that need no mask get a loop of their own: a branch would make the matrix products wait.
"""

import torch
import triton
import triton.language as tl

from fa_kernels import device, replay, tiles
from fa_kernels.pieces import biased, inside, kept, offsets, reach, sequence, slope_of, squash, stretch, visible, within
from fa_kernels.problem import UNSPECIALISED, Problem, count, row_strides, strides, value_dims

Outputs = tuple[torch.Tensor, torch.Tensor]

# fmt: off


@triton.jit
def _tile_gradients(
    products: tl.tensor, d_weights: tl.tensor, lse: tl.tensor, delta: tl.tensor, positions: tl.tensor, keys: tl.tensor,
    masked: tl.tensor, batch: tl.tensor, head: tl.tensor, slope: tl.tensor, Slopes: tl.tensor, Seed: tl.tensor,
    len_k: tl.tensor, left: tl.tensor, right: tl.tensor, drop_below: tl.tensor, gain: tl.tensor, cap_gain: tl.tensor,
    keep_gain: tl.tensor, CAPPED: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The weights as the forward pass applied them, and the gradient of the scaled products."""
    squashed = squash(products, cap_gain, CAPPED)
    weights = tl.exp2(biased(squashed * gain, positions, keys, slope, Slopes) - lse)
    if masked:
        weights = tl.where(visible(positions, keys, left, right, len_k), weights, 0.0)
    applied = weights
    if Seed is not None:
        keep = kept(Seed, batch, head, positions, keys, drop_below)
        applied = tl.where(keep, weights * keep_gain, 0.0)
        d_weights = tl.where(keep, d_weights * keep_gain, 0.0)
    d_scores = weights * (d_weights - delta)
    if CAPPED:
        d_scores *= 1.0 - squashed * squashed
    return applied, d_scores


@triton.jit
def _place_of_values(
    b: tl.tensor, h: tl.tensor, row: tl.tensor, o_batch: tl.tensor, o_head: tl.tensor, o_row: tl.tensor,
    ROWS: tl.constexpr, DIM: tl.constexpr, DIM_V: tl.constexpr, BLOCK_V: tl.constexpr, WIDE: tl.constexpr,
) -> tl.tensor:
    """A tile's offsets in a contiguous tensor of DIM_V, from the strides of one that has DIM in its place."""
    first = b * o_batch + h * o_head + row * o_row
    if DIM_V != DIM:
        first, o_row = first // DIM * DIM_V, o_row // DIM * DIM_V
    return first + offsets(o_row, ROWS, BLOCK_V, WIDE)


@triton.jit(do_not_specialize=UNSPECIALISED)
def _query_gradient(
    Q: tl.tensor, K: tl.tensor, V: tl.tensor, DOut: tl.tensor, Lse: tl.tensor, Delta: tl.tensor,
    q_batch: tl.tensor, q_row: tl.tensor, q_head: tl.tensor, k_batch: tl.tensor, k_row: tl.tensor, k_head: tl.tensor,
    v_batch: tl.tensor, v_row: tl.tensor, v_head: tl.tensor, do_batch: tl.tensor, do_row: tl.tensor, do_head: tl.tensor,
    lse_batch: tl.tensor, lse_head: tl.tensor, scale: tl.tensor,
    Out: tl.tensor, DQ: tl.tensor, o_batch: tl.tensor, o_row: tl.tensor, o_head: tl.tensor,
    CuQ: tl.tensor, CuK: tl.tensor, Slopes: tl.tensor, Seed: tl.tensor, len_q: tl.tensor, len_k: tl.tensor,
    heads: tl.tensor, group: tl.tensor, left: tl.tensor, right: tl.tensor, slopes_batch: tl.tensor,
    drop_below: tl.tensor, gain: tl.tensor, cap_gain: tl.tensor, keep_gain: tl.tensor,
    CAPPED: tl.constexpr, DIM: tl.constexpr, BLOCK_D: tl.constexpr, WIDE: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, APART: tl.constexpr, DIM_V: tl.constexpr, BLOCK_V: tl.constexpr,
) -> None:
    program = tl.program_id(0)
    blocks = (len_q + BLOCK_M - 1) // BLOCK_M
    first = (blocks - 1 - program % blocks) * BLOCK_M
    head = program // blocks % heads
    batch = program // blocks // heads
    q_start, len_q = sequence(CuQ, batch, len_q)
    if first >= len_q:
        return
    k_start, len_k = sequence(CuK, batch, len_k)
    b, h, row = batch.to(tl.int64), head.to(tl.int64), q_start + first
    K += b * k_batch + h // group * k_head + k_start * k_row
    V += b * v_batch + h // group * v_head + k_start * v_row

    queries = first + tl.arange(0, BLOCK_M)
    positions = (queries + len_k - len_q)[:, None]
    own = inside(queries < len_q, DIM, BLOCK_D)
    o_at = b * o_batch + h * o_head + row * o_row + offsets(o_row, BLOCK_M, BLOCK_D, WIDE)
    Q += b * q_batch + h * q_head + row * q_row
    q = tl.load(Q + offsets(q_row, BLOCK_M, BLOCK_D, WIDE), mask=own, other=0.0)
    DOut += b * do_batch + h * do_head + row * do_row
    own_v = inside(queries < len_q, DIM_V, BLOCK_V)
    d_out = tl.load(DOut + offsets(do_row, BLOCK_M, BLOCK_V, WIDE), mask=own_v, other=0.0)
    out_at = _place_of_values(b, h, row, o_batch, o_head, o_row, BLOCK_M, DIM, DIM_V, BLOCK_V, WIDE)
    delta = tl.sum(d_out.to(tl.float32) * tl.load(Out + out_at, mask=own_v, other=0.0).to(tl.float32), 1)
    lse_at = b * lse_batch + h * lse_head + q_start + queries
    tl.store(Delta + lse_at, delta, mask=queries < len_q)
    lse = tl.load(Lse + lse_at, mask=queries < len_q, other=float("inf")) * 1.4426950408889634
    slope = slope_of(Slopes, batch, slopes_batch, head)

    last = tl.minimum(first + BLOCK_M, len_q) - 1
    lo, hi, clear_lo, clear_hi = reach(first + len_k - len_q, last + len_k - len_q, left, right, len_k, BLOCK_N)
    k_at = offsets(k_row, BLOCK_N, BLOCK_D, WIDE)
    v_at = offsets(v_row, BLOCK_N, BLOCK_V, WIDE)
    dq = tl.zeros([BLOCK_M, BLOCK_D], tl.float32)
    for loop in tl.static_range(2 if APART else 1):
        begin, end, skip_from, skipped = stretch(lo, hi, clear_lo, clear_hi, APART, loop == 1)
        for turn in range(begin, end):
            step = turn + tl.where(skip_from > turn, 0, skipped)
            start = tl.full([], BLOCK_N, tl.int32) * step
            keys = start + tl.arange(0, BLOCK_N)
            there = within(keys, len_k, loop == 1)
            present, present_v = inside(there, DIM, BLOCK_D), inside(there, DIM_V, BLOCK_V)
            k = tl.load(K + start.to(tl.int64) * k_row + k_at, mask=present, other=0.0)
            v = tl.load(V + start.to(tl.int64) * v_row + v_at, mask=present_v, other=0.0)
            _, d_scores = _tile_gradients(
                tl.dot(q, tl.trans(k)), tl.dot(d_out, tl.trans(v)), lse[:, None], delta[:, None], positions,
                keys[None, :], loop == 0 if APART else (clear_lo > step) | (clear_hi <= step), batch, head, slope,
                Slopes, Seed, len_k, left, right, drop_below, gain, cap_gain, keep_gain, CAPPED,
            )
            dq = tl.dot(d_scores.to(k.dtype), k, dq)
    tl.store(DQ + o_at, (dq * scale).to(DQ.dtype.element_ty), mask=own)


@triton.jit(do_not_specialize=UNSPECIALISED)
def _key_gradients(
    Q: tl.tensor, K: tl.tensor, V: tl.tensor, DOut: tl.tensor, Lse: tl.tensor, Delta: tl.tensor,
    q_batch: tl.tensor, q_row: tl.tensor, q_head: tl.tensor, k_batch: tl.tensor, k_row: tl.tensor, k_head: tl.tensor,
    v_batch: tl.tensor, v_row: tl.tensor, v_head: tl.tensor, do_batch: tl.tensor, do_row: tl.tensor, do_head: tl.tensor,
    lse_batch: tl.tensor, lse_head: tl.tensor, scale: tl.tensor,
    DK: tl.tensor, DV: tl.tensor, o_batch: tl.tensor, o_row: tl.tensor, o_head: tl.tensor,
    CuQ: tl.tensor, CuK: tl.tensor, Slopes: tl.tensor, Seed: tl.tensor, len_q: tl.tensor, len_k: tl.tensor,
    heads: tl.tensor, group: tl.tensor, left: tl.tensor, right: tl.tensor, slopes_batch: tl.tensor,
    drop_below: tl.tensor, gain: tl.tensor, cap_gain: tl.tensor, keep_gain: tl.tensor,
    CAPPED: tl.constexpr, DIM: tl.constexpr, BLOCK_D: tl.constexpr, WIDE: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, APART: tl.constexpr, DIM_V: tl.constexpr, BLOCK_V: tl.constexpr,
) -> None:
    program = tl.program_id(0)
    blocks = (len_k + BLOCK_N - 1) // BLOCK_N
    first = program % blocks * BLOCK_N
    kv_head = program // blocks % (heads // group)
    batch = program // blocks // (heads // group)
    k_start, len_k = sequence(CuK, batch, len_k)
    longest_q = len_q
    q_start, len_q = sequence(CuQ, batch, len_q)
    # A sequence of more queries than the host was told has only some of its deltas, and gets NaN afterwards.
    if (first >= len_k) | (len_q > longest_q):
        return
    b, h, row = batch.to(tl.int64), kv_head.to(tl.int64), k_start + first
    Q += b * q_batch + q_start * q_row
    DOut += b * do_batch + q_start * do_row

    keys = first + tl.arange(0, BLOCK_N)
    own, own_v = inside(keys < len_k, DIM, BLOCK_D), inside(keys < len_k, DIM_V, BLOCK_V)
    K += b * k_batch + h * k_head + row * k_row
    V += b * v_batch + h * v_head + row * v_row
    k = tl.load(K + offsets(k_row, BLOCK_N, BLOCK_D, WIDE), mask=own, other=0.0)
    v = tl.load(V + offsets(v_row, BLOCK_N, BLOCK_V, WIDE), mask=own_v, other=0.0)

    # Seen from a key, the window is mirrored.
    last = tl.minimum(first + BLOCK_N, len_k) - 1
    lo, hi, clear_lo, clear_hi = reach(first + len_q - len_k, last + len_q - len_k, right, left, len_q, BLOCK_M)
    q_at = offsets(q_row, BLOCK_M, BLOCK_D, WIDE)
    do_at = offsets(do_row, BLOCK_M, BLOCK_V, WIDE)
    dk = tl.zeros([BLOCK_N, BLOCK_D], tl.float32)
    dv = tl.zeros([BLOCK_N, BLOCK_V], tl.float32)
    for member in range(group):
        head = kv_head * group + member
        slope = slope_of(Slopes, batch, slopes_batch, head)
        q_rows = Q + head.to(tl.int64) * q_head
        do_rows = DOut + head.to(tl.int64) * do_head
        lse_at = b * lse_batch + head.to(tl.int64) * lse_head + q_start
        for loop in tl.static_range(2 if APART else 1):
            begin, end, skip_from, skipped = stretch(lo, hi, clear_lo, clear_hi, APART, loop == 1)
            for turn in range(begin, end):
                step = turn + tl.where(skip_from > turn, 0, skipped)
                start = tl.full([], BLOCK_M, tl.int32) * step
                queries = start + tl.arange(0, BLOCK_M)
                there = within(queries, len_q, loop == 1)
                present, present_v = inside(there, DIM, BLOCK_D), inside(there, DIM_V, BLOCK_V)
                q = tl.load(q_rows + start.to(tl.int64) * q_row + q_at, mask=present, other=0.0)
                d_out = tl.load(do_rows + start.to(tl.int64) * do_row + do_at, mask=present_v, other=0.0)
                lse = tl.load(Lse + lse_at + queries, mask=there, other=float("inf")) * 1.4426950408889634
                delta = tl.load(Delta + lse_at + queries, mask=there, other=0.0)
                applied, d_scores = _tile_gradients(
                    tl.dot(k, tl.trans(q)), tl.dot(v, tl.trans(d_out)), lse[None, :], delta[None, :],
                    (queries + len_k - len_q)[None, :], keys[:, None],
                    loop == 0 if APART else (clear_lo > step) | (clear_hi <= step), batch, head, slope, Slopes, Seed,
                    len_k, left, right, drop_below, gain, cap_gain, keep_gain, CAPPED,
                )
                dv = tl.dot(applied.to(q.dtype), d_out, dv)
                dk = tl.dot(d_scores.to(q.dtype), q, dk)
    o_at = b * o_batch + h * o_head + row * o_row + offsets(o_row, BLOCK_N, BLOCK_D, WIDE)
    tl.store(DK + o_at, (dk * scale).to(DK.dtype.element_ty), mask=own)
    dv_at = _place_of_values(b, h, row, o_batch, o_head, o_row, BLOCK_N, DIM, DIM_V, BLOCK_V, WIDE)
    tl.store(DV + dv_at, dv.to(DV.dtype.element_ty), mask=own_v)


# fmt: on


def backward(
    d_out: torch.Tensor,
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    out: torch.Tensor,
    lse: torch.Tensor,
    delta: torch.Tensor,
    problem: Problem,
    dq: torch.Tensor,
    dk_and_dv: tuple[torch.Tensor, torch.Tensor] | None,
) -> None:
    """`out` and the gradients are contiguous."""
    gpu, batch = device.gpu_of(q.device), problem.batch(q)
    tensors = (q, k, v, d_out, lse, delta)
    shared = (*tensors, *strides(q), *strides(k), *strides(v), *strides(d_out), *row_strides(lse), problem.scale)
    is_hopper = tiles.family(gpu) == "hopper"
    arguments = {**problem.arguments(q, k, v, d_out, dq, out), **value_dims(q, v), "APART": is_hopper}
    dim = max(q.shape[-1], v.shape[-1])

    def launch(
        kernel: triton.JITFunction, programs: int, tile: tiles.Tile, outputs: Outputs, like: torch.Tensor
    ) -> None:
        sizes = {"BLOCK_M": tile.queries, "BLOCK_N": tile.keys, "num_warps": tile.warps, "num_stages": tile.stages}
        replay.launch(kernel, (programs * batch,), *shared, *outputs, *strides(like), **arguments, **sizes)

    tile = tiles.choose(gpu, "dq", dim)
    launch(_query_gradient, count(problem.len_q, tile.queries) * q.shape[-2], tile, (out, dq), dq)
    if dk_and_dv:
        tile = tiles.choose(gpu, "dkdv", dim)
        launch(_key_gradients, count(problem.len_k, tile.keys) * k.shape[-2], tile, dk_and_dv, dk_and_dv[0])
