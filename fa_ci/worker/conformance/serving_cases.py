"""The cases for what today's models and serving engines ask of attention. Not every convention has all of it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from fa_ci.records.conformance import Spec

Change = dict[str, Any]

PAGE = 256  # a convention with other pages gets its own size in its place
MIXED = Spec("varlen", q=(1, 21, 1, 5), k=(40, 21, 260, 70), causal=True, page=PAGE)
DECODING = Spec("kvcache", q=(1, 1), k=(75, 30))
# With pages of 16, the window's first tile starts in a page that is freed.
FREED = replace(MIXED, q=(5, 1), k=(610, 283), left=9, freed=True)

_MLA: Change = {"dim": 192, "v_dim": 128}
_LATENT: Change = {"dim": 576, "v_dim": 512, "heads": 1}
_FP8: Change = {"fp8": "heads", "bf16": True}


def both_passes(specs: Iterable[Spec]) -> Iterator[Spec]:
    """Yield the case with and without a backward pass.

    The forward pass alone is a case too: it can take another path, and some packages have no other.
    """
    for spec in specs:
        yield from (spec, replace(spec, backward=True))


def quick(dense: Spec) -> Iterator[Spec]:
    small = replace(dense, q=(20, 20), k=(45, 45))
    single = replace(dense, q=(20,), k=(45,), heads=1)
    yield from both_passes(replace(single, q=(9,), k=(135,), values=values) for values in ("peaked", "first-key"))
    yield from both_passes([replace(single, **_MLA, heads=2, causal=True)])
    if dense.function == "sdpa":
        yield replace(single, q=(1,), **_LATENT)
        return
    varlen = Spec("varlen", q=(20, 1, 9), k=(35, 4, 13))
    yield from _serving()
    yield from _value_dims(single, varlen)
    yield from _sinks(single, varlen)
    yield from _fp8(small, varlen)


def _serving() -> Iterator[Spec]:
    yield from (MIXED, replace(MIXED, group=3, left=7), replace(MIXED, q=(1, 1, 1, 1), group=4, heads=1, splits=3))
    yield replace(MIXED, q=(1, 1), k=(256, 257), heads=1)  # a page that is just full, and one that is just begun
    yield from (replace(MIXED, q=(1, 2), k=(30, 258), heads=1, layout="huge_batch", only=only) for only in "kv")
    yield replace(MIXED, q=(1, 1, 2), k=(30, 5, 9), heads=1, layout="huge_row", only="q")
    yield replace(DECODING, q=(1,), k=(30,), group=20)  # more query heads for a KV head than a tile of 16 holds
    yield from (FREED, replace(FREED, function="kvcache", q=(1, 1), splits=3))


def _value_dims(single: Spec, varlen: Spec) -> Iterator[Spec]:
    yield from both_passes([replace(single, dim=32, v_dim=80, group=2)])
    yield replace(varlen, **_MLA, heads=1, backward=True)
    yield replace(DECODING, **_MLA, heads=1, group=2, new=1, splits=2, lse=True)
    yield replace(MIXED, **_MLA, heads=1)
    yield replace(DECODING, **_LATENT, group=16)
    yield replace(DECODING, **_LATENT, group=16, q=(2, 2), page=PAGE, causal=True, bf16=True, lse=True)


def _sinks(single: Spec, varlen: Spec) -> Iterator[Spec]:
    single, varlen = replace(single, sinks=True), replace(varlen, sinks=True)
    yield from both_passes([replace(single, heads=2, group=2, lse=True)])
    yield replace(single, q=(9, 9), k=(6, 6), causal=True, left=3, softcap=1.5, scale=0.3, lse=True, backward=True)
    yield replace(single, q=(9,), k=(135,), values="rising")  # it has to be counted once, and not for each tile
    yield replace(single, q=(9,), values="negative", lse=True)  # the sink is the maximum, by far
    yield from both_passes([replace(varlen, causal=True)])
    yield replace(DECODING, sinks=True, group=2, splits=3, lse=True)
    yield replace(MIXED, sinks=True, group=2, left=7)


def _fp8(small: Spec, varlen: Spec) -> Iterator[Spec]:
    yield replace(small, **_FP8, group=2, lse=True)
    yield replace(small, **_FP8, causal=True, softcap=1.5, scale=0.3)
    yield replace(small, **_FP8, q=(9,), k=(300,), heads=1, values="peaked")
    yield replace(varlen, **_FP8)
    yield replace(DECODING, **_FP8, group=2, splits=3)
    yield replace(MIXED, **_FP8, group=2)
    yield replace(MIXED, fp8="cache", bf16=True)


def full(bases: Sequence[Spec], options: Sequence[Change]) -> Iterator[Spec]:
    """Yield each of the features alone, with each other option, and at lengths around tile edges."""
    own: list[Change] = [{"values": "peaked"}, {"values": "first-key"}]
    if len(bases) > 1:
        own += [{"sinks": True}, _FP8, _MLA]
        yield from (replace(base, **option) for base in (MIXED, FREED) for option in [*options, *own])
        yield from (replace(FREED, left=left) for left in (0, 15, 16, 100, 255, 256, 300))
        yield from (replace(base, heads=2, group=group) for base in (DECODING, MIXED) for group in (33, 71))
        yield from (replace(DECODING, **_LATENT, group=group, k=(300, 1), splits=3) for group in (8, 64, 128))
        for base, (dim, v_dim) in itertools.product(bases, ((64, 256), (256, 64), (128, 256), (40, 24), (59, 111))):
            yield replace(base, dim=dim, v_dim=v_dim, causal=True)
    else:
        yield from (replace(bases[0], **_MLA | option) for option in options if "dim" not in option)
    for base, feature in itertools.product(bases, own):
        others = [{}, {"causal": True}, {"bf16": True}] if "values" in feature else [{}, *options, *own]
        yield from (replace(base, **option | feature) for option in others)
    for feature, (q, k) in itertools.product(own, ((1, 1), (129, 129), (65, 257), (257, 65), (1030, 1030))):
        yield replace(bases[0], q=(q,), k=(k,), heads=1, causal=True, **feature)
