"""Sends each call to the Hopper kernels if they can serve it, and else to the portable ones."""

import torch

from fa_kernels import backward as portable_backward
from fa_kernels import device, hopper
from fa_kernels import forward as portable_forward
from fa_kernels.problem import Problem


def forward(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, problem: Problem) -> tuple[torch.Tensor, torch.Tensor]:
    """The output and the log-sum-exp."""
    if not hopper.serves(q, k, v, problem):
        return portable_forward.forward(q, k, v, problem)
    from fa_kernels.hopper.forward import forward

    with device.current(q):
        return forward(q, k, v, problem)


def backward(
    d_out: torch.Tensor,
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    out: torch.Tensor,
    lse: torch.Tensor,
    problem: Problem,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    if problem.block_table is not None:
        raise NotImplementedError("block_table is for inference: paged keys have no backward pass")
    dq, dk, dv = (each.new_empty(each.shape) for each in (q, k, v))
    if q.numel() == 0 or k.numel() == 0 or problem.len_q == 0 or problem.len_k == 0:
        return dq.zero_(), dk.zero_(), dv.zero_()
    on_hopper = hopper.serves(q, k, v, problem)
    if d_out.stride(-1) != 1 or (on_hopper and not hopper.can_copy(d_out)):
        d_out = d_out.clone(memory_format=torch.contiguous_format)
    given = (d_out, q, k, v, out.contiguous(), lse, problem)
    with device.current(q):
        if not on_hopper:
            portable_backward.backward(*given, dq, (dk, dv))
            return dq, dk, dv
        from fa_kernels.hopper.backward import backward

        if problem.deterministic or torch.are_deterministic_algorithms_enabled():
            portable_backward.backward(*given, dq, None)
            backward(*given, None, dk, dv)
        else:
            backward(*given, dq, dk, dv)
    return dq, dk, dv
