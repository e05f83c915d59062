"""One case of the conformance suite. Its id holds all of it, so any case can be run again by name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

SUITE = "conformance"

FUNCTIONS = {
    "dense": "flash_attn_func",
    "qkvpacked": "flash_attn_qkvpacked_func",
    "kvpacked": "flash_attn_kvpacked_func",
    "varlen": "flash_attn_varlen_func",
    "varlen_qkvpacked": "flash_attn_varlen_qkvpacked_func",
    "varlen_kvpacked": "flash_attn_varlen_kvpacked_func",
    "kvcache": "flash_attn_with_kvcache",
    "sdpa": "scaled_dot_product_attention",
}
_HUGE = ("huge_batch", "huge_row", "huge_head")
_WORDS = {
    "alibi": ("heads", "batch"),
    "values": ("large", "negative", "rising"),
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
    values: str = ""  # scores that are large, all far below zero, or rising along the keys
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
    lse: bool = False  # also asks for the dropout mask
    backward: bool = False

    @property
    def is_varlen(self) -> bool:
        return self.function.startswith("varlen")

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
        rules = {
            "the function is unknown": self.function not in FUNCTIONS,
            "a word is unknown": any(getattr(self, name) not in ("", *words) for name, words in _WORDS.items()),
            "a size is out of range": min(*self.q, *self.k, self.new) < 0 or min(self.heads, self.group, self.dim) < 1,
            "q and k need a length per sequence": len(self.q) != len(self.k),
            "only varlen takes several query lengths": len(set(self.q)) > 1 and not self.is_varlen,
            "this takes one key length": len(set(self.k)) > 1
            and not self.is_varlen
            and not (cache and not self.lengths),
            "qkv is one tensor": "qkv" in self.function and (self.q != self.k or self.group > 1),
            "that is for a cache": not cache
            and any((self.new, self.lengths, self.slots, self.leftpad, self.rotary, self.splits)),
            "that is for SDPA": not sdpa and any((self.mask, self.v_dim)),
            "SDPA lacks that": sdpa
            and any(
                (self.left >= 0, self.right >= 0, self.softcap, self.alibi, self.deterministic, self.lse, 0 in self.k)
            ),
            "SDPA takes a mask or is_causal": bool(self.mask) and self.causal,
            "that is for inference": (cache or bool(self.page))
            and any((self.backward, self.dropout, self.deterministic)),
            "pages do not go with that": bool(self.page)
            and (self.function not in ("kvcache", "varlen") or any((self.slots, self.leftpad, self.lengths == "none"))),
            "new keys need cache_seqlens": bool(self.new) and self.lengths == "none",
            "rotary needs new keys and room": bool(self.rotary) and (not self.new or self.rotary > self.dim),
            "halves needs rotary": self.halves and not self.rotary,
            "slack is for varlen": bool(self.slack) and not self.is_varlen,
            "only needs a layout": bool(self.only) and (not self.layout or packed),
            "the layout does not suit": (self.layout == "shared" and self.function not in ("dense", "sdpa"))
            or (self.layout == "huge_batch" and self.is_varlen)
            or (self.is_huge and (packed or bool(self.page) or self.dropout > 0)),
        }
        return next((rule for rule, broken in rules.items() if broken), None)

    def features(self) -> list[str]:
        return [FUNCTIONS[self.function], *(name for name, applies in _FEATURES.items() if applies(self))]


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
    "bf16": lambda spec: spec.bf16,
    "causal": lambda spec: spec.causal,
    "window": lambda spec: spec.left >= 0 or spec.right >= 0,
    "unequal-lengths": lambda spec: spec.q != spec.k and spec.function != "kvcache",
    "empty": lambda spec: 0 in spec.q or (0 in spec.k and not spec.new),
    "grouped-heads": lambda spec: spec.group > 1,
    "dim-not-power-of-2": lambda spec: spec.dim & (spec.dim - 1),
    "dim-not-multiple-of-8": lambda spec: spec.dim % 8,
    "dim-over-128": lambda spec: spec.dim > 128,
    "scale": lambda spec: spec.scale,
    "softcap": lambda spec: spec.softcap,
    "alibi": lambda spec: spec.alibi,
    "dropout": lambda spec: spec.dropout,
    "dropout-mask": lambda spec: spec.dropout and spec.lse,
    "deterministic": lambda spec: spec.deterministic,
    "lse": lambda spec: spec.lse,
    "positional-arguments": lambda spec: spec.positional,
    "extreme-scores": lambda spec: spec.values,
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
}
FEATURES = (*FUNCTIONS.values(), *_FEATURES)
