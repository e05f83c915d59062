"""A case's values, on the CPU and with all sequences laid end to end: (position, head, dim)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch

from fa_ci.records.conformance import Spec
from fa_ci.worker import quantising

# Far apart, so that taking one tensor's scale for another's is a large error.
_SMALLEST_DESCALES = {"q": 0.05, "k": 0.02, "v": 0.12}


@dataclass
class Inputs:
    q: torch.Tensor
    k: torch.Tensor
    v: torch.Tensor
    d_out: torch.Tensor
    new_k: torch.Tensor
    new_v: torch.Tensor
    slopes: torch.Tensor | None  # (head,) or (sequence, head)
    cos: torch.Tensor
    sin: torch.Tensor
    mask: torch.Tensor | None  # broadcasts to (sequence, head, query, key)
    sinks: torch.Tensor | None  # (head,)
    descales: dict[str, torch.Tensor]  # (sequence, KV head) by the name of each tensor that holds fp8 values


def dtype_of(spec: Spec) -> torch.dtype:
    return torch.bfloat16 if spec.bf16 else torch.float16


def per_position(descale: torch.Tensor, lengths: tuple[int, ...], heads: int) -> torch.Tensor:
    """Spread a descale to (position, head, 1)."""
    by_position = descale.repeat_interleave(torch.tensor(lengths, device=descale.device), 0)
    return by_position.repeat_interleave(heads // descale.shape[1], 1)[..., None]


def padding(spec: Spec) -> list[int]:
    """Return the keys at the start of each cache that do not count."""
    return [length * (at % 2 + 1) // 3 * spec.leftpad for at, length in enumerate(spec.k)]


def capacity(spec: Spec) -> int:
    needed = max(spec.k) + spec.new
    if spec.page:
        return (needed // spec.page + 1) * spec.page
    return needed if spec.lengths == "none" else needed + 7


def make(spec: Spec) -> Inputs:
    generator = torch.Generator().manual_seed(0)

    def randn(*shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=generator)

    def rand(*shape: int) -> torch.Tensor:
        return torch.rand(shape, generator=generator)

    batch, heads, v_dim = len(spec.q), spec.heads * spec.group, spec.v_dim or spec.dim
    q, d_out = randn(sum(spec.q), heads, spec.dim), randn(sum(spec.q), heads, v_dim)
    k, v = randn(sum(spec.k), spec.heads, spec.dim), randn(sum(spec.k), spec.heads, v_dim)
    new_k, new_v = randn(2, batch * spec.new, spec.heads, spec.dim)
    _shape_scores(spec, q, k, new_k)
    if spec.layout == "shared":  # one sequence's keys serve all, through a stride of 0
        k, v = (each[: spec.k[0]].repeat(batch, 1, 1) for each in (k, v))
    angles = rand(capacity(spec) + max(spec.q), spec.rotary // 2) * 2 * math.pi
    slopes_shape = (batch, heads) if spec.alibi == "batch" else (heads,)
    slopes = rand(*slopes_shape) * 0.3 + 0.02 if spec.alibi else None
    mask = None
    if spec.mask:
        shape = (batch, 1, 1, spec.k[0]) if spec.mask == "broadcast" else (batch, heads, spec.q[0], spec.k[0])
        mask = (2 * randn(*shape)).to(dtype_of(spec)) if spec.mask == "float" else rand(*shape) < 0.6
        mask[..., -1] = 1  # implementations differ on a row with no key
    if spec.is_latent:
        v, new_v = k[..., :v_dim], new_k[..., :v_dim]
    elif spec.v_dim:
        new_v = randn(*new_k.shape[:2], v_dim)
    # Around the log-sum-exp of the keys, so that a sink takes a good share of the weight.
    sinks = (2 + 3 * (torch.arange(heads) * 0.618 + 0.3).frac()).bfloat16().float() if spec.sinks else None
    stored, descales = {"q": q, "k": k, "v": v}, {}
    for name in _in_fp8(spec):
        spread = 1 + 2 * rand(batch, spec.heads) if spec.fp8 == "heads" else torch.ones(batch, spec.heads)
        descales[name] = _SMALLEST_DESCALES[name] * spread
        scaled = stored[name] / per_position(descales[name], spec.q if name == "q" else spec.k, stored[name].shape[1])
        limit = quantising.LARGEST_IN_EVERY_FP8
        stored[name] = quantising.to_fp8(scaled).clamp(-limit, limit)
    q, k, v, d_out, new_k, new_v, cos, sin = (
        each.to(dtype_of(spec)) for each in (*stored.values(), d_out, new_k, new_v, angles.cos(), angles.sin())
    )
    return Inputs(q, k, v, d_out, new_k, new_v, slopes, cos, sin, mask, sinks, descales)


def _in_fp8(spec: Spec) -> str:
    return {"": "", "cache": "kv"}.get(spec.fp8, "qkv")


def _shape_scores(spec: Spec, q: torch.Tensor, k: torch.Tensor, new_k: torch.Tensor) -> None:
    if spec.values == "peaked":  # a few keys of each row have nearly all the weight, as in a trained model
        q *= 2.5
        k *= 2.5
    elif spec.values == "first-key":  # its score is about 8
        q += 1
        for sequence in k.split(spec.k):
            sequence[:1] = 8 / (spec.dim * abs(spec.scale or spec.dim**-0.5))
    elif spec.values:
        _shift_scores(spec, q, k, new_k)


def _shift_scores(spec: Spec, q: torch.Tensor, k: torch.Tensor, new_k: torch.Tensor) -> None:
    """Shift the scores through the last dim, which adds q * k * scale to each of them."""
    q[..., -1] = 32
    unit = 1 / (32 * abs(spec.scale or spec.dim**-0.5))
    if spec.values == "rising":  # every tile brings a new maximum
        k[..., -1] = torch.cat([torch.linspace(0, 12, length) for length in spec.k])[:, None] * unit
    else:  # beyond what exp can hold in fp32, unless the maximum is subtracted first
        k[..., -1] = new_k[..., -1] = (100 if spec.values == "large" else -120) * unit
