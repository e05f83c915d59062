"""Sends each call to the Hopper kernels if they can serve it, and else to the portable ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fa_kernels import backward as portable_backward
from fa_kernels import cache, device, hopper, replay
from fa_kernels import forward as portable_forward
from fa_kernels.problem import Problem


def forward(q: Tensor, k: Tensor, v: Tensor, problem: Problem) -> tuple[Tensor, ...]:
    """The output and the log-sum-exp."""
    return _run(_forward, q, k, v, problem)


def backward(
    d_out: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, problem: Problem
) -> tuple[Tensor, ...]:
    if problem.block_table is not None:
        raise NotImplementedError("block_table is for inference: paged keys have no backward pass")
    if q.numel() == 0 or k.numel() == 0 or problem.len_q == 0 or problem.len_k == 0:
        return tuple(each.new_zeros(each.shape) for each in (q, k, v))
    if d_out.stride(-1) != 1:
        d_out = d_out.clone(memory_format=torch.contiguous_format)
    if torch.are_deterministic_algorithms_enabled():
        problem = problem._replace(deterministic=True)
    return _run(_backward, d_out, q, k, v, out.contiguous(), lse, problem)


def decode(*arguments: Any) -> tuple[Tensor, ...]:
    """Takes the arguments of `cache.attend`."""
    return _run(cache.attend, *arguments)


def _run(function: Callable[..., tuple[Tensor, ...]], *arguments: Any) -> tuple[Tensor, ...]:
    """Calls are repeated only beside the Hopper path: AMD and older Tritons pick and call a kernel in other ways."""
    with device.current(arguments[0]):
        return replay.call(function, arguments) if hopper.is_here(arguments[0].device) else function(*arguments)


def _forward(q: Tensor, k: Tensor, v: Tensor, problem: Problem) -> tuple[Tensor, Tensor]:
    if not hopper.serves(q, k, v, problem):
        return portable_forward.forward(q, k, v, problem)
    from fa_kernels.hopper import forward as narrow
    from fa_kernels.hopper.wide import forward as wide

    return (wide if hopper.is_wide(q) else narrow).forward(q, k, v, problem)


def _backward(
    d_out: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, problem: Problem
) -> tuple[Tensor, Tensor, Tensor]:
    dq, dk, dv = (replay.made(each.new_empty(each.shape)) for each in (q, k, v))
    if not hopper.serves(q, k, v, problem):
        portable_backward.backward(d_out, q, k, v, out, lse, problem, dq, (dk, dv))
        return dq, dk, dv
    from fa_kernels.hopper.backward import backward
    from fa_kernels.hopper.wide import backward as wide

    if not hopper.can_copy(d_out):
        d_out = d_out.clone(memory_format=torch.contiguous_format)
    given = (d_out, q, k, v, out, lse, problem)
    if hopper.is_wide(q):
        wide.backward(*given, dq, dk, dv)
    elif problem.deterministic:
        portable_backward.backward(*given, dq, None)
        backward(*given, None, dk, dv)
    else:
        backward(*given, dq, dk, dv)
    return dq, dk, dv
