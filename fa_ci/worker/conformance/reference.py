"""Attention from its definition, one sequence at a time, in fp64. It shares nothing with any kernel.

Given a `Rounding`, it shows the error that plain PyTorch or a quantised kernel would make.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from fa_ci.records.conformance import Spec
from fa_ci.worker.conformance.inputs import Inputs, dtype_of, padding, per_position
from fa_ci.worker.conformance.rounding import Rounding

Step = Callable[[torch.Tensor], torch.Tensor]


@dataclass
class Reference:
    tensors: dict[str, torch.Tensor]  # laid out as the inputs are; `lse` is (position, head)
    weights: list[torch.Tensor]  # per sequence: (head, query, key), before dropout
    noise: dict[str, torch.Tensor]  # what storing the output in its dtype can do to a gradient


def compute(spec: Spec, inputs: Inputs, device: str, keep: list[torch.Tensor] | None, rounding: Rounding) -> Reference:
    """Compute attention from its definition. `keep` is dropout's choice per sequence."""
    step = rounding.step
    given = {"dq": _real(spec, inputs, "q"), "dk": _real(spec, inputs, "k"), "dv": _real(spec, inputs, "v")}
    if inputs.sinks is not None:
        given["dsinks"] = inputs.sinks
    leaves = {name: each.to(device).double().requires_grad_(spec.backward) for name, each in given.items()}
    queries, keys, values = (
        step(leaves[name]).split(lengths) for name, lengths in (("dq", spec.q), ("dk", spec.k), ("dv", spec.k))
    )
    sinks = step(leaves["dsinks"]) if spec.sinks else None
    outs, lses, weights, written = [], [], [], []
    for at, (q, k, v) in enumerate(zip(queries, keys, values, strict=True)):
        if spec.function == "kvcache":
            q, k, v = _with_new_tokens(spec, inputs, at, q, k, v, step)
            written.append(k[len(k) - spec.new :])
        k, v = (rounding.operand(each).repeat_interleave(spec.group, 1) for each in (k, v))
        own_weights, lse = _softmax(*_scores(spec, inputs, at, rounding.operand(q), k, step), sinks)
        weights.append(step(own_weights))
        applied = step(weights[-1] * keep[at].to(device) / (1 - spec.dropout)) if keep else weights[-1]
        outs.append(step(torch.einsum("hqk,khd->qhd", rounding.weights(applied), v)))
        lses.append(lse.T)
    out, lse = torch.cat(outs), torch.cat(lses)
    tensors, noise = {"out": out, "lse": lse}, {}
    if written:
        tensors["new keys"] = torch.cat(written)
    if spec.backward:
        d_out = inputs.d_out.to(device).double()
        if rounding.dtype is None:
            noise = _noise(spec, out, lse, d_out, leaves)
        tensors |= zip(leaves, torch.autograd.grad(out, list(leaves.values()), d_out), strict=True)
    return Reference(
        {name: each.detach() for name, each in tensors.items()}, [each.detach() for each in weights], noise
    )


def _real(spec: Spec, inputs: Inputs, name: str) -> torch.Tensor:
    """Return the values that q, k or v stands for."""
    stored = getattr(inputs, name).double()
    if name not in inputs.descales:
        return stored
    return stored * per_position(inputs.descales[name], spec.q if name == "q" else spec.k, stored.shape[1])


def _softmax(scores: torch.Tensor, seen: torch.Tensor, sinks: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the weights and the log-sum-exp. A sink is one more score, which has no value."""
    if sinks is not None:
        column = sinks[:, None, None].expand(-1, scores.shape[1], 1)
        scores = torch.cat([scores.masked_fill(~seen, float("-inf")), column], -1)
        return scores.softmax(-1)[..., :-1], scores.logsumexp(-1)
    any_seen = seen.any(-1, keepdim=True)
    scores = scores.masked_fill(~seen & any_seen, float("-inf"))
    return scores.softmax(-1) * any_seen, scores.logsumexp(-1).masked_fill(~any_seen[..., 0], float("inf"))


def _scores(spec: Spec, inputs: Inputs, at: int, q: torch.Tensor, k: torch.Tensor, step: Step) -> tuple[Any, Any]:
    scores = step(torch.einsum("qhd,khd->hqk", step(q * (spec.scale or spec.dim**-0.5)), k))
    if spec.softcap:
        scores = step(step(step(scores / spec.softcap).tanh()) * spec.softcap)
    shift = 0 if spec.function == "sdpa" else len(k) - len(q)  # SDPA aligns its mask at the top left
    ahead = torch.arange(len(k), device=q.device) - torch.arange(len(q), device=q.device)[:, None] - shift
    seen = torch.ones_like(scores, dtype=torch.bool)
    if spec.causal or spec.right >= 0:
        seen &= ahead <= (0 if spec.causal else spec.right)
    if spec.left >= 0:
        seen &= ahead >= -spec.left
    if inputs.slopes is not None:
        slopes = (inputs.slopes[at] if spec.alibi == "batch" else inputs.slopes).to(q.device).double()
        scores = step(scores - slopes[:, None, None] * ahead.abs())
    if inputs.mask is not None and spec.mask == "float":
        scores = step(scores + inputs.mask[at].to(q.device).double())
    elif inputs.mask is not None:
        seen &= inputs.mask[at].to(q.device)
    return scores, seen


def _with_new_tokens(
    spec: Spec, inputs: Inputs, at: int, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, step: Step
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    new_k, new_v = (
        each[at * spec.new : (at + 1) * spec.new].to(q.device).double() for each in (inputs.new_k, inputs.new_v)
    )
    if spec.rotary:
        masked = spec.causal or spec.left >= 0 or spec.right >= 0
        new_k = step(_rotate(spec, inputs, new_k, [len(k) + token for token in range(spec.new)]))
        q = step(_rotate(spec, inputs, q, [len(k) + token * masked for token in range(len(q))]))
    first = padding(spec)[at]
    return q, torch.cat([k[first:], new_k]), torch.cat([v[first:], new_v])


def _rotate(spec: Spec, inputs: Inputs, x: torch.Tensor, positions: list[int]) -> torch.Tensor:
    cos, sin = (each[positions].to(x.device).double()[:, None] for each in (inputs.cos, inputs.sin))
    half = spec.rotary // 2
    first, second = (
        (slice(half), slice(half, 2 * half)) if spec.halves else (slice(0, 2 * half, 2), slice(1, 2 * half, 2))
    )
    turned = x.clone()
    turned[..., first] = x[..., first] * cos - x[..., second] * sin
    turned[..., second] = x[..., first] * sin + x[..., second] * cos
    return turned


def _noise(spec: Spec, out: Any, lse: Any, d_out: Any, leaves: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Estimate the error that rounding the output causes in the gradients.

    Flash attention subtracts rowsum(dO * O), taken from the rounded output. Plain PyTorch has no such step.
    An error e in that sum moves the gradients exactly as a gradient e of the log-sum-exp would.
    """
    error = (d_out * out.detach()).square().sum(-1).sqrt() * torch.finfo(dtype_of(spec)).eps / 2
    signs = torch.randint(2, error.shape, generator=torch.Generator().manual_seed(0)).to(error.device) * 2 - 1
    dq, dk = torch.autograd.grad(lse, [leaves["dq"], leaves["dk"]], error * signs, retain_graph=True)
    if not spec.sinks:
        return {"dq": dq, "dk": dk}
    # There are too few sinks for one draw of signs to be typical, so this takes the deviation of their sums.
    shares = (leaves["dsinks"] - lse).detach().exp()
    return {"dq": dq, "dk": dk, "dsinks": 2 * (shares * error).square().sum(0).sqrt()}
