"""One case of the microbenchmark, and the work that it stands for."""

from __future__ import annotations

import random
from dataclasses import dataclass
from typing import Literal

Kind = Literal["dense", "varlen", "decode"]
Variant = Literal["none", "causal", "relative-bias", "head-bias", "alibi", "window", "prefix", "softcap"]
Peer = Literal["cudnn", "flash", "efficient", "math", "flex", "flash-attn"]

WINDOW = 512  # keys before a query's own
PREFIX = 512
SOFTCAP = 50.0
FLOP_RULE = "4·D for each query and key that attend, with half of the diagonal; backward 2.5 times that"
TABLES_VARIABLE = "FA_CI_TABLES"  # set where Triton's `perf_report` tables are wanted


@dataclass(frozen=True)
class Problem:
    kind: Kind
    variant: Variant
    batch: int
    heads: int
    kv_heads: int
    length: int  # of the keys; their mean, where they vary
    dim: int
    dtype: str = "bf16"
    chart: str = ""  # shared by the problems that differ only in their length

    @property
    def id(self) -> str:
        heads = f"h{self.heads}" if self.kv_heads == self.heads else f"h{self.heads}x{self.kv_heads}"
        words = [f"d{self.dim}", self.variant, f"b{self.batch}", heads, f"s{self.length}"]
        if self.kind != "dense":
            words.insert(0, self.kind)
        if self.dtype != "bf16":
            words.append(self.dtype)
        return "-".join(words)

    @property
    def is_causal(self) -> bool:
        """Say whether it has a causal mask.

        As in PyTorch's benchmark, ALiBi, the window and the softcap come with a causal mask.
        """
        return self.variant in ("causal", "alibi", "window", "softcap")

    @property
    def lengths(self) -> list[int]:
        """Return each sequence's keys. Variable ones come in pairs around the mean, up to 7/8 of it away."""
        if self.kind != "varlen":
            return [self.length] * self.batch
        rng = random.Random(self.length)
        offsets = [int(rng.random() * self.length * 7 / 8) for _ in range(self.batch // 2)]
        paired = [self.length + sign * offset for offset in offsets for sign in (1, -1)]
        return paired + [self.length] * (self.batch % 2)

    def flops(self, direction: str) -> float:
        """Count the operations as flash-attention does, which halves a causal square.

        Other masks count the keys that they leave.
        """
        forward = 4 * self.heads * self.dim * sum(map(self._pairs, self.lengths))
        return forward * (2.5 if direction == "backward" else 1)

    def bytes_moved(self, direction: str) -> int:
        """Return the least that must be read and written: q, k, v and the output; backward also their gradients."""
        decodes = self.kind == "decode"
        queries = self.batch if decodes else sum(self.lengths)
        keys = int(sum(map(self._pairs, self.lengths))) if decodes else sum(self.lengths)
        forward = 2 * 2 * self.dim * (queries * self.heads + keys * self.kv_heads)
        return forward * (2 if direction == "backward" else 1)

    def _pairs(self, length: int) -> float:
        if self.kind == "decode":
            return min(length, WINDOW + 1) if self.variant == "window" else length
        if self.variant == "window":
            return (length**2 - max(length - WINDOW - 1, 0) * max(length - WINDOW, 0)) / 2
        if self.variant == "prefix":
            return (length**2 + min(length, PREFIX) ** 2) / 2
        return length**2 / (2 if self.is_causal else 1)
