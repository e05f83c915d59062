"""Which cases there are. Values are chosen where an option changes the result by far more than rounding."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fa_ci.records.conformance import Spec
from fa_ci.worker.conformance import serving_cases
from fa_ci.worker.conformance.serving_cases import Change, both_passes

DENSE = Spec("dense")
VARLEN = Spec("varlen", q=(37, 1, 70), k=(37, 1, 70))
CACHE = Spec("kvcache", q=(3, 3), k=(75, 30))
SDPA = Spec("sdpa")

# Each of these is tried alone and with each other one, wherever the function takes it.
OPTIONS: list[Change] = [
    {"causal": True},
    {"left": 21, "right": 6},
    {"left": 9},
    {"right": 5},
    {"scale": 0.3},
    {"softcap": 1.5},
    {"alibi": "heads"},
    {"alibi": "batch"},
    {"dropout": 0.25},
    {"deterministic": True},
    {"lse": True},
    {"group": 3},
    {"bf16": True},
    {"dim": 96},
    {"layout": "padded"},
    {"values": "large"},
    {"mask": "bool"},
    {"mask": "float"},
    {"new": 3},
    {"slots": True},
    {"leftpad": True},
    {"new": 3, "rotary": 32},
    {"new": 3, "rotary": 32, "halves": True},
    {"splits": 3},
]
LENGTHS: dict[str, list[Change]] = {
    "dense": [{"q": (33, 33), "k": (101, 101)}, {"q": (90, 90), "k": (41, 41)}],
    "varlen": [{"q": (20, 66, 3), "k": (75, 31, 3)}, {"page": 256, "q": (20, 66, 3), "k": (300, 31, 256)}],
    "kvcache": [{"q": (1, 1)}, {"q": (40, 40)}, {"page": 256, "k": (254, 300)}],
}
LENGTHS["sdpa"] = LENGTHS["dense"]
EDGES = (1, 2, 15, 16, 17, 31, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257)
DIMS = (1, 8, 16, 24, 32, 40, 59, 80, 111, 128, 160, 192, 256)
MASKS: list[Change] = [{}, {"causal": True}, {"left": 16, "right": 0}]


def cases(api: str, tier: str) -> list[Spec]:
    bases = [SDPA] if api == "sdpa" else [DENSE, VARLEN, CACHE]
    specs = [*both_passes(_known_faults(bases[0])), *_quick(bases), *serving_cases.quick(bases[0])]
    if tier == "full":
        specs += both_passes([*_full(bases), *serving_cases.full(bases, OPTIONS)])
    return [spec for spec in dict.fromkeys(specs) if spec.fault() is None]


def _lengths(base: Spec, q: int, k: int, **changes: Any) -> Spec:
    return replace(base, **{"q": (q,), "k": (k,), "heads": 1, **changes})


def _known_faults(dense: Spec) -> Iterator[Spec]:
    """Yield cases for faults that kernel maintainers have reported."""
    yield _lengths(dense, 2, 5, causal=True)  # a backward pass that aligns the mask unlike the forward
    yield _lengths(dense, 5, 2, causal=True)
    yield _lengths(dense, 3, 4, dropout=0.5, heads=8)  # every call drops the same elements
    yield replace(dense, q=(5, 5, 5), k=(9, 9, 9), heads=1, layout="huge_batch")  # 32-bit offsets in a fused buffer
    yield _lengths(dense, 40, 40, layout="huge_row")
    if dense.function == "dense":
        yield _lengths(dense, 130, 520, causal=True, left=8)  # a window that masks whole rows of a tile
        yield replace(VARLEN, q=(0, 1, 0, 1), k=(4, 9, 0, 1), heads=3, group=3)  # empty sequences
        yield replace(CACHE, q=(1, 1), dim=96)  # decoding at a head dim that is no power of two
        yield replace(CACHE, q=(1, 1), k=(2, 0), splits=8, lse=True)  # merging empty splits


def _quick(bases: list[Spec]) -> Iterator[Spec]:
    """Yield the cases that are small enough to emulate."""
    dense = replace(bases[0], q=(20, 20), k=(45, 45))
    yield from both_passes([_lengths(dense, 70, 70), *(replace(dense, **option) for option in OPTIONS)])
    yield from both_passes(
        _lengths(dense, q, k, causal=True) for q, k in ((1, 1), (129, 129), (65, 33), (0, 5), (5, 0))
    )
    yield from both_passes(_lengths(dense, 9, 35, dim=dim) for dim in (8, 59, 128, 256))
    yield from both_passes(_lengths(dense, 9, 135, values=values) for values in ("negative", "rising"))
    yield from both_passes(replace(dense, q=(9, 9), layout=layout) for layout in ("transposed", "odd", "inner"))
    if len(bases) == 1:
        return
    yield from both_passes([_lengths(dense, 9, 35, left=0, right=0)])  # a window of 0 is not the same as none
    yield from both_passes([_lengths(dense, 200, 330, causal=True, left=150)])  # one that is wider than a tile
    small = replace(VARLEN, q=(20, 1, 9), k=(35, 4, 3))
    busy: Change = {"causal": True, "left": 7, "softcap": 1.5, "alibi": "batch", "scale": 0.3, "lse": True}
    yield from both_passes([small, replace(small, **busy, group=2), replace(small, dropout=0.25, lse=True)])
    yield from both_passes([replace(dense, **busy, positional=True), replace(dense, dropout=0.25, lse=True)])
    yield replace(small, k=(260, 4, 3), page=256, causal=True)
    for function in ("qkvpacked", "kvpacked", "varlen_qkvpacked", "varlen_kvpacked"):
        lengths = (20, 9) if function.startswith("varlen") else (20, 20)
        packed = Spec(function, lengths, lengths)
        yield from both_passes([packed, replace(packed, **busy, positional=True)])
    yield from (replace(CACHE, **option) for option in [{}, *OPTIONS, *LENGTHS["kvcache"]])
    yield replace(CACHE, **busy, new=3, rotary=32, slots=True, leftpad=True, group=3, positional=True)
    yield replace(CACHE, k=(254, 300), page=256, new=3, causal=True, splits=2)
    yield replace(CACHE, q=(1, 1), k=(30, 75))  # the last tile of the last sequence runs past the whole cache
    yield from (replace(CACHE, k=(30, 30), lengths=lengths) for lengths in ("int", "none"))


def _full(bases: list[Spec]) -> Iterator[Spec]:
    for base in bases:
        options = OPTIONS + LENGTHS[base.function]
        yield from (replace(base, **option) for option in [{}, *options])
        yield from (replace(base, **first | second) for first, second in itertools.combinations(options, 2))
        yield from _layouts(base)
        yield from _mixtures(base)
        for heads, group in ((1, 1), (1, 7), (3, 2), (2, 5), (1, 16)):
            yield replace(base, heads=heads, group=group, causal=True)
        for values, mask in itertools.product(("negative", "rising"), MASKS[:2]):
            yield replace(base, k=tuple(length + 200 for length in base.k), values=values, **mask)
    dense = bases[0]
    yield from _edges(dense)
    yield from (replace(dense, q=(70,), k=(135,), dim=dim, causal=True, bf16=dim in (32, 128)) for dim in DIMS)
    yield from (replace(dense, scale=scale, causal=True) for scale in (0.01, 1.0))
    yield from (replace(dense, dropout=rate) for rate in (0.05, 0.8))
    yield from (replace(dense, mask="broadcast"), replace(dense, v_dim=32), replace(dense, v_dim=128, causal=True))
    yield replace(dense, positional=True, causal=True, scale=0.3)
    if len(bases) > 1:
        yield from _packed()
        yield from _uneven()


def _edges(dense: Spec) -> Iterator[Spec]:
    for length, mask in itertools.product(EDGES, MASKS):
        yield from (_lengths(dense, q, k, **mask) for q, k in ((length, length), (length, 130), (130, length)))
    for side in (0, 1, 31, 32, 63, 64, 65, 127, 128, 129, 299, 300, 1000):
        yield from (_lengths(dense, 200, 300, **window) for window in ({"left": side}, {"right": side}))
        yield _lengths(dense, 300, 200, left=side, right=side, lse=True)
    yield from (_lengths(dense, 1030, 1030, **mask) for mask in MASKS)
    yield from (_lengths(dense, 3, 4100), _lengths(dense, 2100, 3), _lengths(dense, 0, 0))
    yield replace(dense, q=(17,) * 9, k=(17,) * 9, alibi="batch" if dense.function == "dense" else "")


def _layouts(base: Spec) -> Iterator[Spec]:
    for layout in ("padded", "transposed", "odd", "inner"):
        yield replace(base, layout=layout, group=2, causal=True)
    for layout, only in itertools.product(("padded", "transposed"), ("q", "k", "v", "dout")):
        yield replace(base, layout=layout, only=only)
    yield from (
        replace(base, layout="shared"),
        replace(base, layout="odd", new=3),
        replace(base, layout="transposed", new=3),
    )
    three = replace(base, q=(base.q[0],) * 3, k=(base.k[0],) * 3, heads=3)
    yield from (replace(three, layout=layout, causal=True) for layout in ("huge_batch", "huge_row", "huge_head"))
    yield replace(three, layout="huge_batch", new=3)


def _mixtures(base: Spec) -> Iterator[Spec]:
    """Yield cases with many options at once, at random lengths."""
    choose = random.Random(base.function)
    # A new dim or dtype means a compilation on a GPU, and the pairs cover those.
    options = [each for each in OPTIONS if not each.keys() & {"dim", "bf16"} and replace(base, **each).fault() is None]
    for _ in range(30):
        q, k = ([choose.randint(1, limit) for _ in base.q] for limit in (8 if base is CACHE else 200, 300))
        spec = replace(
            base, q=tuple(q if base.is_varlen else q[:1] * 2), k=tuple(k[:1] * 2 if base in (DENSE, SDPA) else k)
        )
        for option in choose.sample(options, 5):
            spec = spec if replace(spec, **option).fault() else replace(spec, **option)
        yield spec


def _packed() -> Iterator[Spec]:
    for function in ("qkvpacked", "kvpacked", "varlen_qkvpacked", "varlen_kvpacked"):
        base = replace(VARLEN if function.startswith("varlen") else DENSE, function=function)
        lengths = LENGTHS["varlen" if base.is_varlen else "dense"]
        yield from (replace(base, **option) for option in [{}, *OPTIONS, *lengths, {"layout": "transposed"}])
        yield replace(base, dropout=0.25, lse=True, causal=True, positional=True)


def _uneven() -> Iterator[Spec]:
    for mask in MASKS:
        yield replace(VARLEN, q=(0, 130, 0, 5, 0), k=(7, 129, 0, 0, 3), lse=True, **mask)
        yield replace(VARLEN, q=(128, 1, 127, 64), k=(1, 257, 128, 64), **mask)
        yield replace(VARLEN, slack=200, positional=True, **mask)
        for splits in (1, 2, 7, 64):
            yield replace(CACHE, q=(2, 2, 2), k=(1100, 0, 129), splits=splits, lse=True, **mask)
        for filled in (0, 63, 64, 255, 256, 511):
            yield from (replace(CACHE, k=(filled, 5), new=3, page=page, **mask) for page in (0, 256))
        for q, new in ((1, 1), (5, 2), (2, 5), (130, 130)):
            yield replace(CACHE, q=(q, q), new=new, rotary=64, **mask)
    yield from (replace(CACHE, dim=dim, new=3, group=2, splits=2) for dim in (8, 59, 80, 128, 256))
    yield from (replace(CACHE, q=(1,), k=(4100,), group=4), replace(CACHE, k=(600, 5), page=512, new=3))
    yield from (replace(CACHE, k=(30, 30), lengths="int", new=3, rotary=16), replace(CACHE, q=(0, 0), new=3))
