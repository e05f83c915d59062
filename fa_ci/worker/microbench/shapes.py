"""The shapes that are timed, and the work that each stands for."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

TOKENS = 16384
HIDDEN = 2048


@dataclass(frozen=True)
class Shape:
    batch: int
    length: int
    heads: int
    dim: int
    causal: bool

    @property
    def id(self) -> str:
        return f"d{self.dim}-{'causal' if self.causal else 'full'}-b{self.batch}-h{self.heads}-s{self.length}"

    def flops(self, direction: str) -> float:
        """flash-attention's count: 4·B·H·S²·D forward, half under a causal mask, and 2.5 times that backward."""
        forward = 4 * self.batch * self.heads * self.length**2 * self.dim / (2 if self.causal else 1)
        return forward * (2.5 if direction == "backward" else 1)


def grid(device: str) -> list[Shape]:
    if device == "cpu":
        return [Shape(1, 256, 4, 64, causal) for causal in (False, True)]
    combinations = itertools.product((64, 128), (False, True), (1024, 4096, 16384))
    return [Shape(TOKENS // length, length, HIDDEN // dim, dim, causal) for dim, causal, length in combinations]
