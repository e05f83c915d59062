"""What the microbenchmark times, and what the GPUs could do at best."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from pydantic import Field, model_validator

from fa_ci.config.fields import Many, Model, matching
from fa_ci.records.problems import Kind, Problem, Scores, Variant

MAX_CASES = 20_000

Size = Annotated[int, Field(gt=0, le=1 << 24)]
Heads = Annotated[str, matching(r"[1-9][0-9]{0,3}(/[1-9][0-9]{0,3})?", "query heads, or query/KV heads such as 32/8")]


class GridRow(Model):
    """A case for each combination of its lists."""

    kind: Kind = "dense"  # `dense`, `varlen`, `decode`, or `mixed`: one sequence in eight prefills 512 queries
    variant: Many[Variant] = Field(default=("none",), min_length=1)  # Such as `causal`, `window` or `sinks`
    dim: Many[Size] = Field(min_length=1)  # The head dim
    v_dim: Size | None = None  # That of v, if it differs
    length: Many[Size] = Field(min_length=1)  # The number of keys
    batch: Many[Size] = ()  # The sequences in a batch
    tokens: Size | None = None  # Its tokens, in place of `batch`
    heads: Many[Heads] = ()  # `QUERY/KV` heads
    hidden: Size | None = None  # Heads times dim, in place of `heads`
    dtype: Many[Literal["bf16", "fp16", "fp8"]] = Field(default=("bf16",), min_length=1)  # fp8 is forward only
    scores: Scores = "unit"  # `peaked` scores have six times the spread
    page: Many[Size] = ()  # The keys in a page. Pages lie in random order
    new_tokens: Many[Size] = Field(default=(1,), min_length=1)  # The queries of each sequence, in paged decoding
    lengths: Literal["equal", "varied"] = "equal"  # `varied`: in paged decoding, up to 7/8 away from `length`

    @model_validator(mode="after")
    def _is_whole(self) -> "GridRow":
        if bool(self.batch) == bool(self.tokens) or bool(self.heads) == bool(self.hidden):
            raise ValueError("give one of `batch` and `tokens`, and one of `heads` and `hidden`")
        if uneven := [text for text in self.heads if _heads(text)[0] % _heads(text)[1]]:
            raise ValueError(f"in {uneven[0]}, the KV heads do not divide the query heads")
        if "freed-pages" in self.variant and self.kind not in ("decode", "mixed"):
            raise ValueError("`freed-pages` needs a cache: give `kind: decode` or `kind: mixed`")
        if "prefix" in self.variant and self.kind == "mixed":
            raise ValueError("a mixed batch is causal, so it has no `prefix`")
        if (max(self.new_tokens) > 1 or self.lengths == "varied") and not (self.kind == "decode" and self.page):
            raise ValueError("`new_tokens` and `lengths` are for `kind: decode` with a `page`")
        if max(self.new_tokens) > min(self.length):
            raise ValueError("`length` counts the new tokens too, so it cannot be less than `new_tokens`")
        lists = (self.variant, self.dim, self.length, self.batch, self.heads, self.dtype, self.page, self.new_tokens)
        if math.prod(len(each) or 1 for each in lists) > MAX_CASES:
            raise ValueError(f"a row has at most {MAX_CASES:,} cases")
        return self

    def problems(self) -> Iterator[Problem]:
        caches = itertools.product(self.page or (0,), self.new_tokens)
        lists = (caches, self.dtype, self.dim, self.heads or ("",), self.batch or (0,), self.variant, self.length)
        for (page, new_tokens), dtype, dim, heads, batch, variant, length in itertools.product(*lists):
            query_heads, kv_heads = _heads(heads or str(max((self.hidden or 0) // dim, 1)))
            yield Problem(
                kind=self.kind,
                variant=variant,
                batch=batch or max((self.tokens or 0) // length, 1),
                heads=query_heads,
                kv_heads=kv_heads,
                length=length,
                dim=dim,
                v_dim=0 if self.v_dim in (None, dim) else int(self.v_dim or 0),
                dtype=dtype,
                scores=self.scores,
                page=page,
                new_tokens=new_tokens,
                has_varied_lengths=self.lengths == "varied",
                chart=self._chart(dim, variant, heads, batch, dtype) + self._of_the_cache(page, new_tokens),
            )

    def _chart(self, dim: int, variant: str, heads: str, batch: int, dtype: str) -> str:
        """Name a chart by what sets it apart from the usual."""
        parts = [f"dim {dim}"] if self.kind == "dense" else [self.kind, f"dim {dim}"]
        if self.v_dim:
            parts.append(f"value dim {self.v_dim}")
        if variant != "none":
            parts.append(variant)
        if heads:
            parts.append(f"{heads} heads")
        if batch:
            parts.append(f"batch {batch}")
        if dtype != "bf16":
            parts.append(dtype)
        if self.scores != "unit":
            parts.append(f"{self.scores} scores")
        return ", ".join(parts)

    def _of_the_cache(self, page: int, new_tokens: int) -> str:
        said = {f"pages of {page}": page, f"{new_tokens} new tokens": new_tokens > 1}
        said["varied lengths"] = self.lengths == "varied"
        return "".join(f", {words}" for words, applies in said.items() if applies)


def _heads(text: str) -> tuple[int, int]:
    query, _, kv = text.partition("/")
    return int(query), int(kv or query)


class Peak(Model):
    tflops: float = Field(gt=0)  # dense bf16
    gb_per_s: float = Field(gt=0)
    processors: int | None = None  # tells apart two products that report one name


def peak_of(peaks: Mapping[str, Peak], gpu: str, processors: int | None) -> Peak | None:
    """Take the entry whose key is the longest in the GPU's name."""
    named = [name for name in peaks if name in gpu]
    return peaks.get(
        max(named, key=lambda name: (bool(processors) and peaks[name].processors == processors, len(name)), default="")
    )
