"""The kernels under autograd and `torch.compile`.

Eager calls go straight to the kernels. While torch traces, they go through custom operators, which it
does not look into. Those exist from torch 2.4.
"""

from typing import Any

import torch

from fa_kernels import paths, probabilities
from fa_kernels.paths import backward, forward
from fa_kernels.problem import TENSOR_FIELDS, Problem, output_like, rows_like

_HAS_OPERATORS = hasattr(torch.library, "custom_op")
_PROBLEM = (
    "Tensor? slopes, Tensor? seed, Tensor? cu_q, Tensor? cu_k, Tensor? block_table, Tensor? sinks, "
    "Tensor? q_descale, Tensor? k_descale, Tensor? v_descale, "
    "SymInt len_q, SymInt len_k, float scale, SymInt left, SymInt right, float softcap, float dropout, "
    "bool deterministic, int fp8, bool is_latent, int short"
)
_DECODE = (
    "Tensor q, Tensor(a!) k_cache, Tensor(b!) v_cache, Tensor? k, Tensor? v, Tensor? cos, Tensor? sin, "
    "Tensor? filled, Tensor? slots, Tensor? padding, bool interleaved, bool advance_queries, int splits"
)


def _is_traced() -> bool:
    return _HAS_OPERATORS and torch.compiler.is_compiling()


def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, problem: Problem) -> tuple[torch.Tensor, ...]:
    if _is_traced():
        return torch.ops.fa_kernels.forward(q, k, v, *problem)
    learns_sinks = problem.sinks is not None and problem.sinks.requires_grad
    if torch.is_grad_enabled() and (q.requires_grad or k.requires_grad or v.requires_grad or learns_sinks):
        call = _Call(problem)
        apply = _Attention.apply if torch._C._are_functorch_transforms_active() else _APPLY_DIRECTLY
        return apply(q, k, v, problem.sinks, call), call.lse
    return forward(q, k, v, problem)


def dropout_mask(q: torch.Tensor, k: torch.Tensor, lse: torch.Tensor, problem: Problem) -> torch.Tensor:
    if _is_traced():
        return torch.ops.fa_kernels.probabilities(q.detach(), k.detach(), lse.detach(), *problem._replace(sinks=None))
    return probabilities.probabilities(q, k, lse, problem)


def decode(*arguments: Any, problem: Problem) -> tuple[torch.Tensor, ...]:
    """Takes the arguments of `paths.decode`."""
    if _is_traced():
        return torch.ops.fa_kernels.decode(*arguments, *problem)
    return paths.decode(*arguments, problem)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs[:3], *output, *inputs[3 : 3 + TENSOR_FIELDS])
    ctx.scalars = inputs[3 + TENSOR_FIELDS :]
    ctx.mark_non_differentiable(output[1])


def _gradients(ctx: Any, d_out: torch.Tensor, *, traced: bool) -> tuple[torch.Tensor | None, ...]:
    """Return the gradients of q, k, v and the sinks."""
    q, k, v, out, lse, *tensors = ctx.saved_tensors
    problem = Problem(*tensors, *ctx.scalars)
    if traced:
        gradients = torch.ops.fa_kernels.backward(d_out, q, k, v, out, lse, *problem)
    else:
        gradients = backward(d_out, q, k, v, out, lse, problem)
    return (*gradients, None)[:4]


def _gradients_of_the_operator(ctx: Any, d_out: torch.Tensor, d_lse: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    *gradients, d_sinks = _gradients(ctx, d_out, traced=True)
    return (*gradients, *(d_sinks if name == "sinks" else None for name in Problem._fields))


class _Call:
    """What has no gradient goes in and out through this, since autograd spends time on each argument and result."""

    lse: torch.Tensor

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, sinks: torch.Tensor | None, call: _Call
    ) -> torch.Tensor:
        problem = call.problem
        out, call.lse = forward(q, k, v, problem)
        ctx.save_for_backward(q, k, v, out, call.lse, *problem[:TENSOR_FIELDS])
        ctx.scalars = problem[TENSOR_FIELDS:]
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return (*_gradients(ctx, d_out, traced=False), None)


# `Function.apply` only prepares for torch.func and then calls this, which saves a tenth of a short call's time.
_APPLY_DIRECTLY = super(torch.autograd.Function, _Attention).apply


def _define(name: str, schema: str, real: Any, fake: Any, mutates: tuple[str, ...] = ()) -> Any:
    """`real` and `fake` take the operator's arguments with the last ones gathered into a Problem."""

    def flat(function: Any) -> Any:
        fields = len(Problem._fields)
        return lambda *arguments: function(*arguments[:-fields], Problem(*arguments[-fields:]))

    leading, results = schema.split(" -> ")
    full = f"({leading}, {_PROBLEM}) -> {results}"
    operator = torch.library.custom_op(f"fa_kernels::{name}", flat(real), mutates_args=mutates, schema=full)
    operator.register_fake(flat(fake))
    return operator


def _fake_outputs(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *_: Any) -> tuple[torch.Tensor, torch.Tensor]:
    return output_like(q, v), rows_like(q)


def _fake_gradients(d_out: torch.Tensor, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, *others: Any) -> list[Any]:
    return [each.new_empty(each.shape) for each in (q, k, v, others[-1].sinks) if each is not None]


if _HAS_OPERATORS:
    _define("forward", "Tensor q, Tensor k, Tensor v -> (Tensor, Tensor)", forward, _fake_outputs).register_autograd(
        _gradients_of_the_operator, setup_context=_remember
    )
    _define(
        "backward",
        "Tensor d_out, Tensor q, Tensor k, Tensor v, Tensor out, Tensor lse -> Tensor[]",
        lambda *arguments: list(backward(*arguments)),
        _fake_gradients,
    )
    _define(
        "probabilities",
        "Tensor q, Tensor k, Tensor lse -> Tensor",
        probabilities.probabilities,
        lambda q, k, lse, problem: probabilities.zeros(q, problem),
    )
    _define("decode", f"{_DECODE} -> (Tensor, Tensor)", paths.decode, _fake_outputs, ("k_cache", "v_cache"))
