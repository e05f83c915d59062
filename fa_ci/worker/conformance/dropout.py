"""Finds out which weights an implementation drops, without trusting what it says, and judges that choice."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import torch

from fa_ci.records.conformance import Spec
from fa_ci.worker.apis.call import WrongError
from fa_ci.worker.conformance.calls import Trial

SEED = 7
_NOTICEABLE = 1e-4  # a smaller weight can round to zero without being dropped
_SIGMAS = 5.5


def kept(trial: Trial) -> list[torch.Tensor]:
    """Find which weights dropout kept, as (head, query, key) for each sequence.

    With values that are rows of the identity, the output is the weights.
    """
    spec, inputs = trial.spec, trial.inputs
    width = inputs.v.shape[-1]
    keys = torch.cat([torch.arange(length) for length in spec.k])
    parts = []
    for first in range(0, max(*spec.k, 1), width):
        v = (keys[:, None, None] == first + torch.arange(width)).expand_as(inputs.v).to(inputs.v.dtype)
        torch.manual_seed(SEED)
        parts.append(replace(trial, inputs=replace(inputs, v=v))().tensors["out"] != 0)
    flat = torch.cat(parts, -1)
    return [each[..., :length].transpose(0, 1) for each, length in zip(flat.split(spec.q), spec.k, strict=True)]


def check_choice(spec: Spec, keep: list[torch.Tensor], weights: list[torch.Tensor]) -> None:
    """Check that the rate is right, and that neighbours along no axis agree more often than by chance."""
    counts = [each > _NOTICEABLE for each in weights]
    _check_share("weights were dropped", [~each[mask] for each, mask in zip(keep, counts, strict=True)], spec.dropout)
    chance = spec.dropout**2 + (1 - spec.dropout) ** 2
    for axis, name in enumerate(("head", "query", "key")):
        for gap in (1, 16, 32, 64):
            pairs = [_agreement(each, mask, axis, gap) for each, mask in zip(keep, counts, strict=True)]
            _check_share(f"choices equal those {gap} further along the {name} axis", pairs, chance, widen=2)
    if len(keep) > 1:
        common = tuple(slice(min(sizes)) for sizes in zip(keep[0].shape, keep[-1].shape, strict=True))
        same = (keep[0][common] == keep[-1][common])[counts[0][common] & counts[-1][common]]
        _check_share("choices equal those of another sequence", [same], chance)


def _agreement(keep: torch.Tensor, counts: torch.Tensor, axis: int, gap: int) -> torch.Tensor:
    keep, counts = keep.movedim(axis, 0), counts.movedim(axis, 0)
    return (keep[gap:] == keep[:-gap])[counts[gap:] & counts[:-gap]]


def _check_share(what: str, events: list[torch.Tensor], expected: float, widen: float = 1) -> None:
    """Check a share against its expected value. `widen` multiplies the variance, for events that overlap."""
    total, found = sum(each.numel() for each in events), sum(int(each.sum()) for each in events)
    # flash-attn draws 8 bits per weight, which moves its rate by up to 1 in 256.
    allowed = _SIGMAS * math.sqrt(widen * total * expected * (1 - expected)) + total / 128 + 2
    if abs(found - total * expected) > allowed:
        raise WrongError(f"{found / total:.1%} of {total} {what}, where {expected:.1%} is expected")


def check_reported(mask: Any, keep: list[torch.Tensor], weights: list[torch.Tensor]) -> None:
    if not isinstance(mask, torch.Tensor) or mask.dim() != 4 or mask.shape[:2] != (len(keep), len(keep[0])):
        raise WrongError("S_dmask is no tensor of (batch, heads, queries, keys)")
    for reported, real, weight in zip(mask, keep, weights, strict=True):
        reported = reported[:, : real.shape[1], : real.shape[2]]
        if reported.shape != real.shape:
            raise WrongError(f"S_dmask of shape {tuple(mask.shape)} is too small")
        if wrong := int((((reported.float() >= 0) != real) & (weight > _NOTICEABLE)).sum()):
            raise WrongError(f"the sign of S_dmask differs from what was dropped in {wrong} places")


def can_differ(spec: Spec, weights: list[torch.Tensor]) -> bool:
    """Say whether two independent choices are all but certain to differ."""
    count = sum(int((each > _NOTICEABLE).sum()) for each in weights)
    return (spec.dropout**2 + (1 - spec.dropout) ** 2) ** count < 1e-9
