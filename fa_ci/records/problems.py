"""One case of the microbenchmark, and the work that it stands for."""

import random
from dataclasses import dataclass
from typing import Literal

Kind = Literal["dense", "varlen", "decode", "mixed"]
Variant = Literal[
    "none", "causal", "relative-bias", "head-bias", "alibi", "window", "prefix", "softcap", "sinks", "freed-pages"
]
Peer = Literal["cudnn", "flash", "efficient", "math", "flex", "flash-attn", "flash-attn-3", "flash-attn-4"]
Scores = Literal["unit", "peaked"]

WINDOW = 512  # keys before a query's own
PREFIX = 512
SOFTCAP = 50.0
CHUNK = 512  # the queries of a sequence that a mixed batch prefills
_PREFILLS_ONE_IN = 8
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
    v_dim: int = 0  # 0: as `dim`
    scores: Scores = "unit"
    page: int = 0  # the keys in a page of the cache; 0: no pages, or the convention's own in a mixed batch
    new_tokens: int = 1  # of each sequence, in decoding
    has_varied_lengths: bool = False  # in decoding

    @property
    def id(self) -> str:
        heads = f"h{self.heads}" if self.kv_heads == self.heads else f"h{self.heads}x{self.kv_heads}"
        dims = f"d{self.dim}v{self.v_dim}" if self.v_dim else f"d{self.dim}"
        words = [dims, self.variant, f"b{self.batch}", heads, f"s{self.length}"]
        if self.kind != "dense":
            words.insert(0, self.kind)
        if self.page:
            words.append(f"p{self.page}")
        if self.new_tokens > 1:
            words.append(f"q{self.new_tokens}")
        if self.has_varied_lengths:
            words.append("varied")
        if self.dtype != "bf16":
            words.append(self.dtype)
        if self.scores != "unit":
            words.append(self.scores)
        return "-".join(words)

    @property
    def is_causal(self) -> bool:
        """Say whether it has a causal mask.

        As in PyTorch's benchmark, ALiBi, the window and the softcap come with a causal mask.
        """
        is_a_servers = self.kind == "mixed" or self.new_tokens > 1
        return is_a_servers or self.has_a_window or self.variant in ("causal", "alibi", "softcap", "sinks")

    @property
    def has_a_window(self) -> bool:
        return self.variant in ("window", "freed-pages")

    @property
    def is_ragged(self) -> bool:
        return self.kind in ("varlen", "mixed") or self.has_varied_lengths

    @property
    def is_latent(self) -> bool:
        """Say whether it is MLA's decoding, in which the values are the keys' first 512 dims."""
        return (self.dim, self.v_dim) == (576, 512)

    @property
    def queries(self) -> list[int]:
        """Return each sequence's queries. In a mixed batch, one sequence in eight prefills and the others decode."""
        if self.kind == "mixed":
            return [1 if at % _PREFILLS_ONE_IN else min(length, CHUNK) for at, length in enumerate(self.lengths)]
        return [self.new_tokens] * self.batch if self.kind == "decode" else self.lengths

    @property
    def lengths(self) -> list[int]:
        """Return each sequence's keys. Variable ones come in pairs around the mean, up to 7/8 of it away."""
        if not self.is_ragged:
            return [self.length] * self.batch
        rng = random.Random(self.length)
        offsets = [int(rng.random() * self.length * 7 / 8) for _ in range(self.batch // 2)]
        paired = [max(self.length + sign * offset, self.new_tokens) for offset in offsets for sign in (1, -1)]
        return paired + [self.length] * (self.batch % 2)

    def flops(self, direction: str) -> float:
        """Count the operations as flash-attention does, which halves a causal square.

        Other masks count the keys that they leave.
        """
        pairs = sum(map(self._pairs, self.queries, self.lengths))
        forward = 2 * self.heads * (self.dim + (self.v_dim or self.dim)) * pairs
        return forward * (2.5 if direction == "backward" else 1)

    def bytes_moved(self, direction: str) -> int:
        """Return the least that must be read and written: q, k, v and the output; backward also their gradients."""
        size, v_dim = 1 if self.dtype == "fp8" else 2, self.v_dim or self.dim
        keys = sum(self.lengths)
        if self.has_a_window:
            keys = sum(
                min(length, WINDOW + queries) for queries, length in zip(self.queries, self.lengths, strict=True)
            )
        per_key = size * (self.dim if self.is_latent else self.dim + v_dim)
        forward = sum(self.queries) * self.heads * (size * self.dim + 2 * v_dim) + keys * self.kv_heads * per_key
        return forward * (2 if direction == "backward" else 1)

    def _pairs(self, queries: int, length: int) -> float:
        if self.kind in ("decode", "mixed") and queries == 1:
            return min(length, WINDOW + 1) if self.has_a_window else length
        return self._pairs_of_a_square(length) - self._pairs_of_a_square(length - queries)

    def _pairs_of_a_square(self, length: int) -> float:
        if self.has_a_window:
            return (length**2 - max(length - WINDOW - 1, 0) * max(length - WINDOW, 0)) / 2
        if self.variant == "prefix":
            return (length**2 + min(length, PREFIX) ** 2) / 2
        return length**2 / (2 if self.is_causal else 1)
