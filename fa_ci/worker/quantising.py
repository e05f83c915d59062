"""Rounds values as int8 and fp8 would hold them, and leaves them in their own dtype."""

from __future__ import annotations

import torch

from fa_ci.records.apis import Precision
from fa_ci.records.targets import Ability, Target

LARGEST: dict[Precision, float] = {"int8": 127, "fp8": 448}
LARGEST_IN_EVERY_FP8 = 240  # AMD's own type ends here


def has(ability: Ability) -> bool:
    """Say whether the GPU in use can compute in a type. The CPU, and a GPU that fa-ci does not know, are tried."""
    if ability == "fp8" and not hasattr(torch, "float8_e4m3fnuz"):
        return False
    target = Target.in_use()
    return target is None or ability not in target.lacks


def to_fp8(values: torch.Tensor) -> torch.Tensor:
    """Round to e4m3: three bits after the leading one, which is at least 2⁻⁶."""
    step = torch.exp2(values.abs().clamp(min=2**-6).log2().floor() - 3)
    return (values / step).round() * step


def quantised(values: torch.Tensor, precision: Precision, axes: tuple[int, ...], top: float) -> torch.Tensor:
    """Scale the largest value along `axes` to `top`, round, and scale back. Gradients pass as if nothing was done."""
    if values.numel() == 0:
        return values
    plain = values.detach()
    scale = plain.abs().amax(axes, keepdim=True).clamp(min=1e-30) / top
    rounded = (plain / scale).round() if precision == "int8" else to_fp8(plain / scale)
    return values + (rounded * scale - plain)
