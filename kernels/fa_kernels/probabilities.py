"""`S_dmask`: the attention weights, negative where dropout removed them. For tests: its size is quadratic.

A program writes one square tile, recomputed from the log-sum-exp.
"""

import torch
import triton
import triton.language as tl

from fa_kernels import device
from fa_kernels.pieces import biased, inside, kept, offsets, sequence, slope_of, squash, visible
from fa_kernels.problem import UNSPECIALISED, Problem, count, row_strides, strides

_BLOCK = 32
_ROUNDING = 128  # of both lengths, as in flash-attn

# fmt: off


@triton.jit(do_not_specialize=UNSPECIALISED)
def _probabilities(
    Q: tl.tensor, K: tl.tensor, Lse: tl.tensor, Out: tl.tensor,
    q_batch: tl.tensor, q_row: tl.tensor, q_head: tl.tensor, k_batch: tl.tensor, k_row: tl.tensor, k_head: tl.tensor,
    lse_batch: tl.tensor, lse_head: tl.tensor, height: tl.tensor, width: tl.tensor,
    CuQ: tl.tensor, CuK: tl.tensor, Slopes: tl.tensor, Seed: tl.tensor, len_q: tl.tensor, len_k: tl.tensor,
    heads: tl.tensor, group: tl.tensor, left: tl.tensor, right: tl.tensor, slopes_batch: tl.tensor,
    drop_below: tl.tensor, gain: tl.tensor, cap_gain: tl.tensor, keep_gain: tl.tensor,
    CAPPED: tl.constexpr, DIM: tl.constexpr, BLOCK_D: tl.constexpr, WIDE: tl.constexpr, BLOCK: tl.constexpr,
) -> None:
    blocks = (len_q + BLOCK - 1) // BLOCK
    first_q, first_k = tl.program_id(0) % blocks * BLOCK, tl.program_id(1) * BLOCK
    head = tl.program_id(0) // blocks % heads
    batch = tl.program_id(0) // blocks // heads
    q_start, len_q = sequence(CuQ, batch, len_q)
    k_start, len_k = sequence(CuK, batch, len_k)
    b, h = batch.to(tl.int64), head.to(tl.int64)
    queries, keys = first_q + tl.arange(0, BLOCK), first_k + tl.arange(0, BLOCK)
    Q += b * q_batch + h * q_head + (q_start + first_q) * q_row
    K += b * k_batch + h // group * k_head + (k_start + first_k) * k_row
    q = tl.load(Q + offsets(q_row, BLOCK, BLOCK_D, WIDE), mask=inside(queries < len_q, DIM, BLOCK_D), other=0.0)
    k = tl.load(K + offsets(k_row, BLOCK, BLOCK_D, WIDE), mask=inside(keys < len_k, DIM, BLOCK_D), other=0.0)
    lse = tl.load(Lse + b * lse_batch + h * lse_head + q_start + queries, mask=queries < len_q, other=0.0)
    positions = (queries + len_k - len_q)[:, None]
    scores = squash(tl.dot(q, tl.trans(k)), cap_gain, CAPPED) * gain
    scores = biased(scores, positions, keys[None, :], slope_of(Slopes, batch, slopes_batch, head), Slopes)
    # No smaller than fp16's smallest number, so that the sign survives.
    weights = tl.maximum(tl.exp2(scores - lse[:, None] * 1.4426950408889634), 6e-8)
    weights = tl.where(kept(Seed, batch, head, positions, keys[None, :], drop_below), weights, -weights)
    at = ((b * heads + h) * height + queries[:, None]) * width + keys[None, :]
    seen = visible(positions, keys[None, :], left, right, len_k) & (queries < len_q)[:, None]
    tl.store(Out + at, weights.to(Out.dtype.element_ty), mask=seen)


# fmt: on


def zeros(q: torch.Tensor, problem: Problem) -> torch.Tensor:
    height, width = (count(length, _ROUNDING) * _ROUNDING for length in (problem.len_q, problem.len_k))
    return q.new_zeros(problem.batch(q), q.shape[-2], height, width)


def probabilities(q: torch.Tensor, k: torch.Tensor, lse: torch.Tensor, problem: Problem) -> torch.Tensor:
    out = zeros(q, problem)
    if out.numel():
        grid = (count(problem.len_q, _BLOCK) * out.shape[0] * out.shape[1], count(problem.len_k, _BLOCK))
        layout = (*strides(q), *strides(k), *row_strides(lse), *out.shape[2:])
        with device.current(q):
            _probabilities[grid](q, k, lse, out, *layout, **problem.arguments(q, k), BLOCK=_BLOCK, num_stages=1)
    return out
