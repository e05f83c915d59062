"""Sends each call to the Hopper kernels if they can serve it, and else to the portable ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fa_kernels import backward as portable_backward
from fa_kernels import cache, device, fp8, hopper, overlong, replay, sharing, sinks, tiles
from fa_kernels import forward as portable_forward
from fa_kernels.forward import Decoding
from fa_kernels.problem import Problem, output_like, rows_like

_FEW_QUERIES = 16  # up to here, the time goes into reading the keys
_MANY_KEYS = 256


def forward(q: Tensor, k: Tensor, v: Tensor, problem: Problem) -> tuple[Tensor, ...]:
    """The output and the log-sum-exp."""
    return _run(_forward, *_as_the_kernels_take_them(q, k, v, problem))


def backward(
    d_out: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, problem: Problem
) -> tuple[Tensor, ...]:
    """The gradients of q, k and v, and of the sinks if there are any."""
    if problem.block_table is not None:
        raise NotImplementedError("block_table is for inference: paged keys have no backward pass")
    if k.dtype in fp8.FORMATS:
        raise NotImplementedError("fp8 is for inference, and has no backward pass")
    if q.numel() == 0 or k.numel() == 0 or problem.len_q == 0 or problem.len_k == 0:
        return tuple(each.new_zeros(each.shape) for each in (q, k, v, problem.sinks) if each is not None)
    if d_out.stride(-1) != 1:
        d_out = d_out.clone(memory_format=torch.contiguous_format)
    if torch.are_deterministic_algorithms_enabled():
        problem = problem._replace(deterministic=True)
    return _run(_backward, d_out, q, k, v, out.contiguous(), lse, problem)


def decode(q: Tensor, k_cache: Tensor, v_cache: Tensor, k: Any, v: Any, *others: Any) -> tuple[Tensor, ...]:
    """Takes the arguments of `_decode`."""
    q, k_cache, v_cache, problem = _as_the_kernels_take_them(q, k_cache, v_cache, others[-1])
    if problem.fp8 and k is not None:
        k, v = k.view(torch.uint8), v.view(torch.uint8)
    return _run(_decode, q, k_cache, v_cache, k, v, *others[:-1], problem)


def _as_the_kernels_take_them(
    q: Tensor, k: Tensor, v: Tensor, problem: Problem
) -> tuple[Tensor, Tensor, Tensor, Problem]:
    if q.shape[-1] > tiles.WIDEST_TILE and v.shape[-1] == tiles.cut(q.shape[-1])[0]:
        problem = problem._replace(is_latent=v.data_ptr() == k.data_ptr() and v.stride() == k.stride())
    if k.dtype in fp8.FORMATS:
        problem = problem._replace(fp8=fp8.FORMATS[k.dtype])
        q, k, v = (each.view(torch.uint8) if each.dtype in fp8.FORMATS else each for each in (q, k, v))
    return q, k, v, problem


def _run(function: Callable[..., tuple[Tensor, ...]], *arguments: Any) -> tuple[Tensor, ...]:
    """Calls are repeated only beside the Hopper path: AMD and older Tritons pick and call a kernel in other ways."""
    with device.current(arguments[0]):
        return replay.call(function, arguments) if hopper.is_here(arguments[0].device) else function(*arguments)


def _forward(q: Tensor, k: Tensor, v: Tensor, problem: Problem) -> tuple[Tensor, Tensor]:
    out, lse = replay.made(output_like(q, v)), replay.made(rows_like(q))
    if q.numel() == 0:
        return out, lse
    if problem.len_q:
        _attend(q, k, v, problem, out, lse)
    overlong.spoil_outputs(out, lse, problem)
    return out, lse


def _attend(q: Tensor, k: Tensor, v: Tensor, problem: Problem, out: Tensor, lse: Tensor) -> None:
    if problem.len_q <= _FEW_QUERIES and problem.len_k >= _MANY_KEYS and not problem.dropout:
        portable_forward.forward(q, k, v, problem, out, lse, Decoding())
        return
    if short := _queries_that_decode(q, k, problem):
        portable_forward.forward(q, k, v, problem._replace(len_q=short), out, lse, Decoding())
    _prefill(q, k, v, problem._replace(short=short), out, lse)


def _queries_that_decode(q: Tensor, k: Tensor, problem: Problem) -> int:
    """In a server's batch, the sequences with up to this many queries get a launch of their own. Else return 0."""
    if problem.cu_q is None or problem.dropout or problem.len_k < _MANY_KEYS:
        return 0
    batch, short = problem.batch(q), max(tiles.SMALLEST_SIDE * k.shape[-2] // q.shape[-2], 1)
    has_a_history = problem.block_table is not None or len(k) > len(q)
    can_have_one = len(q) <= (batch - 1) * problem.len_q + short
    return short if has_a_history and can_have_one and batch <= sharing.MOST_SEQUENCES else 0


def _prefill(q: Tensor, k: Tensor, v: Tensor, problem: Problem, out: Tensor, lse: Tensor) -> None:
    if not hopper.serves(q, k, v, problem):
        portable_forward.forward(q, k, v, problem, out, lse)
        return
    from fa_kernels.hopper import forward as narrow
    from fa_kernels.hopper.wide import forward as wide

    (wide if hopper.is_wide(q) else narrow).forward(q, k, v, problem, out, lse)


def _decode(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    cos: Tensor | None,
    sin: Tensor | None,
    filled: Tensor | None,
    slots: Tensor | None,
    padding: Tensor | None,
    interleaved: bool,
    advance_queries: bool,
    splits: int,
    problem: Problem,
) -> tuple[Tensor, Tensor]:
    placing = cache.Placing(cos, sin, interleaved, filled, slots, problem)
    if k is not None and v is not None:
        placing.append(k, v, k_cache, v_cache)
    if cos is not None:
        q = placing.rotated(q, advance=advance_queries)
    out, lse = replay.made(output_like(q, v_cache)), replay.made(rows_like(q))
    if q.numel() == 0:
        return out, lse
    appended = 0 if k is None else k.shape[1]
    is_a_prefill = problem.len_q > hopper.SHORT and problem.block_table is not None and filled is not None
    if is_a_prefill and hopper.serves(q, k_cache, v_cache, problem):
        problem = problem._replace(cu_k=cache.offsets(filled, appended))
        _prefill(q, k_cache, v_cache, problem, out, lse)
        overlong.spoil_outputs(out, lse, problem)
    else:
        portable_forward.forward(
            q, k_cache, v_cache, problem, out, lse, Decoding(filled, slots, padding, appended, splits)
        )
    return out, lse


def _backward(
    d_out: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, problem: Problem
) -> tuple[Tensor, ...]:
    dq, dk, dv = (replay.made(each.new_empty(each.shape)) for each in (q, k, v))
    is_on_hopper = hopper.serves(q, k, v, problem)
    if is_on_hopper and not hopper.can_copy(d_out):
        d_out = d_out.clone(memory_format=torch.contiguous_format)
    delta = replay.made(lse.new_empty(lse.shape))  # rowsum(dO * O)
    given = (d_out, q, k, v, out, lse, delta, problem)
    if not is_on_hopper:
        portable_backward.backward(*given, dq, (dk, dv))
    else:
        from fa_kernels.hopper.backward import backward
        from fa_kernels.hopper.wide import backward as wide

        if hopper.is_wide(q):
            wide.backward(*given, dq, dk, dv)
        elif problem.deterministic:
            portable_backward.backward(*given, dq, None)
            backward(*given, None, dk, dv)
        else:
            backward(*given, dq, dk, dv)
    overlong.spoil_gradients(dq, dk, dv, problem)
    return (dq, dk, dv) if problem.sinks is None else (dq, dk, dv, sinks.gradient(problem.sinks, lse, delta, problem))
