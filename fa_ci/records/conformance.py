"""One case of the conformance suite. Its id holds all of it, so any case can be run again by name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from fa_ci.records.apis import FUNCTIONS_OF

SUITE = "conformance"

FUNCTIONS = FUNCTIONS_OF["flash-attn"] | FUNCTIONS_OF["sdpa"]  # by form
MLA = frozenset({"mla-prefill", "mla-decode"})
_HUGE = ("huge_batch", "huge_row", "huge_head")
_EXTREME = ("large", "negative", "rising")
_WORDS = {
    "alibi": ("heads", "batch"),
    "values": (*_EXTREME, "peaked", "first-key"),
    "fp8": ("heads", "tensor", "cache"),
    "layout": ("padded", "transposed", "shared", "odd", "inner", *_HUGE),
    "only": ("q", "k", "v", "dout"),
    "lengths": ("int", "none"),
    "mask": ("bool", "float", "broadcast"),
}


@dataclass(frozen=True)
class Spec:
    function: str
    q: tuple[int, ...] = (70, 70)  # a length per sequence
    k: tuple[int, ...] = (70, 70)  # in a cache: before the new keys
    heads: int = 2
    group: int = 1  # query heads per KV head; `heads` counts the KV heads
    dim: int = 64
    bf16: bool = False
    causal: bool = False
    left: int = -1
    right: int = -1
    scale: float = 0.0  # 0: the default
    softcap: float = 0.0
    alibi: str = ""  # slopes per head, or per sequence and head
    dropout: float = 0.0
    deterministic: bool = False
    positional: bool = False  # the options are passed by position
    values: str = ""  # scores that are large, far below zero, rising along the keys, peaked, or led by the first key
    layout: str = ""
    only: str = ""  # the one tensor that has `layout`
    slack: int = 0  # added to max_seqlen
    page: int = 0
    new: int = 0
    lengths: str = ""  # cache_seqlens as an int, or left out
    slots: bool = False
    leftpad: bool = False
    rotary: int = 0
    halves: bool = False  # rotary_interleaved=False
    splits: int = 0
    mask: str = ""
    v_dim: int = 0  # 0: as `dim`
    sinks: bool = False
    fp8: str = ""  # with scales per sequence and KV head, or per tensor; `cache` leaves q in bf16
    freed: bool = False  # the pages that lie wholly before the window hold NaN
    lse: bool = False  # also asks for the dropout mask
    backward: bool = False

    @property
    def is_varlen(self) -> bool:
        return self.function.startswith("varlen")

    @property
    def form(self) -> str:
        """Return the kind of call, as `apis.FUNCTIONS_OF` names it."""
        return "paged" if self.function == "varlen" and self.page else self.function

    @property
    def uses_a_cache(self) -> bool:
        return self.form in ("kvcache", "paged")

    @property
    def is_latent(self) -> bool:
        """Say whether it is MLA's decoding, in which the values are the keys' first 512 dims."""
        return (self.dim, self.v_dim) == (576, 512)

    @property
    def is_huge(self) -> bool:
        return self.layout in _HUGE

    @property
    def id(self) -> str:
        parts = [f"q={_text(self.q)}", f"k={_text(self.k)}"]
        for field in fields(self)[3:]:
            value = getattr(self, field.name)
            if value != field.default:
                parts.append(field.name if value is True else f"{field.name}={_text(value)}")
        return f"{self.function}:{','.join(parts)}"

    @classmethod
    def parse(cls, text: str) -> Spec:
        function, _, rest = text.partition(":")
        defaults = {field.name: field.default for field in fields(cls)[1:]}
        values: dict[str, Any] = {}
        for part in filter(None, rest.split(",")):
            name, _, value = part.partition("=")
            if name not in defaults:
                raise ValueError(f"'{name}' is no part of a case")
            values[name] = _value(value, type(defaults[name]))
        spec = cls(function, **values)
        if fault := spec.fault():
            raise ValueError(fault)
        return spec

    def fault(self) -> str | None:
        """Say why no implementation could be asked for this."""
        cache, sdpa, packed = self.function == "kvcache", self.function == "sdpa", "packed" in self.function
        has_huge_pages = bool(self.page) and self.layout == "huge_batch" and self.only in ("k", "v")
        has_huge_queries = self.form == "paged" and self.layout == "huge_row" and self.only == "q"
        rules = {
            "the function is unknown": self.function not in FUNCTIONS or self.function == "paged",
            "a word is unknown": any(getattr(self, name) not in ("", *words) for name, words in _WORDS.items()),
            "a size is out of range": min(*self.q, *self.k, self.new, self.v_dim, self.page) < 0
            or min(self.heads, self.group, self.dim) < 1,
            "q and k need a length per sequence": len(self.q) != len(self.k),
            "only varlen takes several query lengths": len(set(self.q)) > 1 and not self.is_varlen,
            "this takes one key length": len(set(self.k)) > 1
            and not self.is_varlen
            and not (cache and not self.lengths),
            "qkv is one tensor": "qkv" in self.function and (self.q != self.k or self.group > 1),
            "that is for a cache": not cache and any((self.new, self.lengths, self.slots, self.leftpad, self.rotary)),
            "splits are for a cache": bool(self.splits) and not self.uses_a_cache,
            "that is for SDPA": not sdpa and bool(self.mask),
            "k and v are one tensor": packed and bool(self.v_dim),
            "SDPA has neither sinks nor fp8": sdpa and any((self.sinks, self.fp8)),
            "fp8 gives a bf16 output": bool(self.fp8) and not self.bf16,
            "fp8 does not go with that": bool(self.fp8)
            and (any((self.new, packed, self.is_latent, self.layout)) or self.values in _EXTREME),
            "freed needs pages and a window": self.freed and (not self.page or self.left < 0),
            "SDPA lacks that": sdpa
            and any(
                (self.left >= 0, self.right >= 0, self.softcap, self.alibi, self.deterministic, self.lse, 0 in self.k)
            ),
            "SDPA takes a mask or is_causal": bool(self.mask) and self.causal,
            "that is for inference": (self.uses_a_cache or bool(self.fp8) or self.is_latent)
            and any((self.backward, self.dropout, self.deterministic)),
            "pages do not go with that": bool(self.page)
            and (self.function not in ("kvcache", "varlen") or any((self.slots, self.leftpad, self.lengths == "none"))),
            "new keys need cache_seqlens": bool(self.new) and self.lengths == "none",
            "rotary needs new keys and room": bool(self.rotary) and (not self.new or self.rotary > self.dim),
            "halves needs rotary": self.halves and not self.rotary,
            "slack is for varlen": bool(self.slack) and not self.is_varlen,
            "only needs a layout": bool(self.only) and (not self.layout or packed),
            "layout=shared is for dense and sdpa": self.layout == "shared" and self.function not in ("dense", "sdpa"),
            "with pages, huge_batch is for only=k or only=v, and huge_row for only=q of varlen": self.is_huge
            and bool(self.page)
            and not (has_huge_pages or has_huge_queries),
            "varlen has no batch axis for huge_batch": self.layout == "huge_batch" and self.is_varlen and not self.page,
            "a huge layout takes no packed tensor and no dropout": self.is_huge and (packed or self.dropout > 0),
        }
        return next((rule for rule, broken in rules.items() if broken), None)

    def features(self, api: str = "flash-attn") -> list[str]:
        function = (FUNCTIONS | FUNCTIONS_OF[api])[self.form]
        return list(dict.fromkeys([function, *(name for name, applies in _FEATURES.items() if applies(self))]))


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return "/".join(map(str, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def _value(text: str, kind: type) -> Any:
    if kind is tuple:
        return tuple(map(int, text.split("/")))
    if kind is not bool:
        return kind(text)
    if text.lower() not in ("", "1", "true", "0", "false"):
        raise ValueError(f"'{text}' is neither 1 nor 0")
    return text.lower() not in ("0", "false")


_FEATURES: dict[str, Callable[[Spec], object]] = {
    "backward": lambda spec: spec.backward,
    "fp16": lambda spec: not spec.bf16,
    "bf16": lambda spec: spec.bf16,
    "non-causal": lambda spec: not spec.causal,
    "causal": lambda spec: spec.causal,
    "window": lambda spec: spec.left >= 0 or spec.right >= 0,
    "unequal-lengths": lambda spec: spec.q != spec.k and spec.function != "kvcache",
    "empty": lambda spec: 0 in spec.q or (0 in spec.k and not spec.new),
    "grouped-heads": lambda spec: spec.group > 1,
    "dim-not-power-of-2": lambda spec: spec.dim & (spec.dim - 1),
    "dim-not-multiple-of-8": lambda spec: spec.dim % 8,
    "dim-under-16": lambda spec: spec.dim < 16,
    "dim-over-128": lambda spec: spec.dim > 128,
    "scale": lambda spec: spec.scale,
    "softcap": lambda spec: spec.softcap,
    "alibi": lambda spec: spec.alibi,
    "dropout": lambda spec: spec.dropout,
    "dropout-mask": lambda spec: spec.dropout and spec.lse,
    "deterministic": lambda spec: spec.deterministic,
    "lse": lambda spec: spec.lse,
    "positional-arguments": lambda spec: spec.positional,
    "extreme-scores": lambda spec: spec.values in _EXTREME,
    "peaked-scores": lambda spec: spec.values in ("peaked", "first-key"),
    "strided": lambda spec: spec.layout in ("padded", "transposed", "shared"),
    "unaligned": lambda spec: spec.layout == "odd",
    "inner-stride": lambda spec: spec.layout == "inner",
    "huge-offsets": lambda spec: spec.is_huge,
    "paged": lambda spec: spec.page,
    "append": lambda spec: spec.new,
    "batch-index": lambda spec: spec.slots,
    "leftpad": lambda spec: spec.leftpad,
    "rotary": lambda spec: spec.rotary,
    "splits": lambda spec: spec.splits,
    "mask": lambda spec: spec.mask,
    "value-dim": lambda spec: spec.v_dim,
    "mla-prefill": lambda spec: (spec.dim, spec.v_dim) == (192, 128),
    "mla-decode": lambda spec: spec.is_latent,
    "mixed-batch": lambda spec: spec.form == "paged" and 1 in spec.q and max(spec.q) > 1,
    "freed-pages": lambda spec: spec.freed,
    "sinks": lambda spec: spec.sinks,
    "fp8": lambda spec: spec.fp8,
}
FUNCTION_NAMES = tuple(dict.fromkeys(name for each in FUNCTIONS_OF.values() for name in each.values()))
FEATURES = tuple(dict.fromkeys([*FUNCTION_NAMES, *_FEATURES]))
