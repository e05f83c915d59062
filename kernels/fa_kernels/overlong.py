"""Makes NaN of the rows of a sequence that is longer than the host was told. Only the GPU knows the lengths.

The kernels size their grids by `max_seqlen_q` and `max_seqlen_k`, and stop at the end of a `block_table`. What lies
beyond would be dropped without a sign.
"""

import torch
import triton
import triton.language as tl

from fa_kernels import replay
from fa_kernels.pieces import sequence
from fa_kernels.problem import UNBOUNDED, Problem, row_strides, strides

_BLOCK = 1024

# fmt: off


@triton.jit(do_not_specialize=[
    "t_batch", "t_row", "t_head", "lse_batch", "lse_head", "heads", "dim", "len_q", "len_k",
])
def _spoil(
    Target: tl.tensor, t_batch: tl.tensor, t_row: tl.tensor, t_head: tl.tensor, Lse: tl.tensor, lse_batch: tl.tensor,
    lse_head: tl.tensor, heads: tl.tensor, dim: tl.tensor, CuRows: tl.tensor, CuQ: tl.tensor, CuK: tl.tensor,
    len_q: tl.tensor, len_k: tl.tensor, BLOCK: tl.constexpr,
) -> None:
    """A program for each sequence. `CuRows` is `CuQ` or `CuK`, whichever the rows of the target follow."""
    batch = tl.program_id(0)
    _, own_q = sequence(CuQ, batch, len_q)
    _, own_k = sequence(CuK, batch, len_k)
    if (own_q > len_q) | (own_k > len_k):
        first, rows = sequence(CuRows, batch, len_q)
        nan = tl.full([BLOCK], float("nan"), tl.float32)
        for turn in range(rows):
            for start in range(0, heads * dim, BLOCK):
                head, within = ((start + tl.arange(0, BLOCK)) // dim).to(tl.int64), (start + tl.arange(0, BLOCK)) % dim
                at = batch.to(tl.int64) * t_batch + (first + turn) * t_row + head * t_head + within
                tl.store(Target + at, nan.to(Target.dtype.element_ty), mask=head < heads)
                if Lse is not None:
                    lse_at = batch.to(tl.int64) * lse_batch + head * lse_head + first + turn
                    tl.store(Lse + lse_at, nan, mask=(head < heads) & (within == 0))


# fmt: on


def spoil_outputs(out: torch.Tensor, lse: torch.Tensor, problem: Problem) -> None:
    """Without pages, the forward pass reads all the keys whatever `max_seqlen_k` says."""
    if problem.cu_k is not None:
        len_k = UNBOUNDED if problem.block_table is None else problem.len_k
        _launch(out, lse, problem.cu_q, problem._replace(len_k=len_k), problem.batch(out))


def spoil_gradients(dq: torch.Tensor, dk: torch.Tensor, dv: torch.Tensor, problem: Problem) -> None:
    if problem.cu_k is not None:
        for gradient, offsets in ((dq, problem.cu_q), (dk, problem.cu_k), (dv, problem.cu_k)):
            _launch(gradient, None, offsets, problem, problem.batch(dq))


def _launch(
    target: torch.Tensor, lse: torch.Tensor | None, offsets: torch.Tensor | None, problem: Problem, batch: int
) -> None:
    replay.launch(
        _spoil,
        (batch,),
        *(target, *strides(target), lse, *((0, 0) if lse is None else row_strides(lse)), *target.shape[-2:]),
        *(offsets, problem.cu_q, problem.cu_k, problem.len_q, problem.len_k, _BLOCK),
    )
