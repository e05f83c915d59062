"""The gradient of the sinks. A sink has no value, so in each row it is the sink's weight times -rowsum(dO * O)."""

import torch
import triton
import triton.language as tl

from fa_kernels import replay
from fa_kernels.problem import Problem

# fmt: off


@triton.jit(do_not_specialize=["batches", "len_q"])
def _sink_gradient(
    Sinks: tl.tensor, Lse: tl.tensor, Delta: tl.tensor, DSinks: tl.tensor, CuQ: tl.tensor, batches: tl.tensor,
    len_q: tl.tensor, BLOCK: tl.constexpr,
) -> None:
    """A program for each head. `len_q` is the last size of Lse and Delta, which are contiguous."""
    head = tl.program_id(0)
    first, past = batches * 0, batches * len_q
    if CuQ is not None:  # rows outside the sequences were never written
        first, past = tl.load(CuQ), tl.load(CuQ + batches)
    sink = tl.load(Sinks + head)
    sums = tl.zeros([BLOCK], tl.float32)
    for start in range(first, past, BLOCK):
        rows = start + tl.arange(0, BLOCK)
        at = ((rows // len_q).to(tl.int64) * tl.num_programs(0) + head) * len_q + rows % len_q
        weights = tl.exp(sink - tl.load(Lse + at, mask=rows < past, other=float("inf")))
        sums += weights * tl.load(Delta + at, mask=rows < past, other=0.0)
    tl.store(DSinks + head, -tl.sum(sums, 0))


# fmt: on


def gradient(sinks: torch.Tensor, lse: torch.Tensor, delta: torch.Tensor, problem: Problem) -> torch.Tensor:
    d_sinks = replay.made(sinks.new_empty(sinks.shape))
    batches = len(lse) if problem.cu_q is None else len(problem.cu_q) - 1
    arguments = (sinks, lse, delta, d_sinks, problem.cu_q, batches, lse.shape[-1], 4096)
    replay.launch(_sink_gradient, (len(sinks),), *arguments, num_warps=8)
    return d_sinks
