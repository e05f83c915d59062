"""The ways in which the reference can round: not at all, as plain PyTorch does, or as a quantised kernel does."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from fa_ci.records.apis import Precision
from fa_ci.records.conformance import Spec
from fa_ci.worker import quantising
from fa_ci.worker.conformance.inputs import dtype_of

# A small case has few roundings that matter, so one draw of them can be lucky. Each of these scales is another draw.
_HEADROOMS = (1.0, 0.95, 0.9)


class _Round(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        ctx.dtype = dtype
        return value.to(dtype).double()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient.to(ctx.dtype).double(), None


@dataclass(frozen=True)
class Rounding:
    dtype: torch.dtype | None = None  # of every step, forward and backward
    of_operands: Precision | None = None  # q, k and v, with one scale for each sequence and head
    of_weights: Precision | None = None  # with one scale for each row
    headroom: float = 1.0

    def step(self, values: torch.Tensor) -> torch.Tensor:
        return _Round.apply(values, self.dtype) if self.dtype else values

    def operand(self, values: torch.Tensor) -> torch.Tensor:
        """`values` is (position, head, dim)."""
        if not self.of_operands:
            return values
        top = quantising.LARGEST[self.of_operands] * self.headroom
        return quantising.quantised(values, self.of_operands, (0, 2), top)

    def weights(self, values: torch.Tensor) -> torch.Tensor:
        if not self.of_weights:
            return values
        top = (
            1 if self.of_weights == "fp8" else quantising.LARGEST["int8"]
        )  # many kernels cast exp(score - max) as it is
        return quantising.quantised(values, self.of_weights, (-1,), top * self.headroom)


def quantised_ways(spec: Spec, precision: Precision | None) -> list[Rounding]:
    """Return how the case may be quantised. With fp8 queries, the weights meet fp8 values as fp8 too."""
    of_weights: Precision | None = "fp8" if spec.fp8 in ("heads", "tensor") else precision
    if not of_weights:
        return []
    return [Rounding(dtype_of(spec), precision, of_weights, headroom) for headroom in _HEADROOMS]
