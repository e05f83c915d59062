"""Finds another form of a case, for an implementation that does not take it as it is.

Forms are tried in a fixed order, so every process and every run finds the same one.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from typing import Any

from fa_ci.records.conformance import Spec

Accepts = Callable[[Spec], bool]
Change = dict[str, Any]

_DEFAULTS: Change = {field.name: field.default for field in fields(Spec)}
_OPTIONS = [field.name for field in fields(Spec) if field.name not in ("function", "q", "k", "heads", "only")]
# The options that mean nothing without others.
_NEEDS = {
    "rotary": ("new",),
    "halves": ("new", "rotary"),
    "freed": ("page", "left"),
    "fp8": ("bf16",),
    "v_dim": ("dim",),
    "layout": ("only",),
}
# What kernels often take only in some of their cases, in the order in which it is given up.
_LAST_TO_GO = ("lse", "new", "backward")


def nearest(spec: Spec, accepts: Accepts, page_size: int) -> Spec | None:
    """Return the accepted form that keeps the most of the case, or None if it would keep none of its options."""
    options = [name for name in _OPTIONS if getattr(spec, name) != _DEFAULTS[name]]
    if spec.v_dim and "dim" in options:
        options.remove("dim")  # the two go together
    refused = [name for name in options if not _first(_alone(spec, name), accepts, page_size)]
    if options and refused == options:
        return None
    for count in range(len(_LAST_TO_GO) + 1):
        for given_up in itertools.combinations([name for name in _LAST_TO_GO if name in options], count):
            if found := _first(_without(spec, [*refused, *given_up]), accepts, page_size):
                return found
    return None


def _alone(spec: Spec, option: str) -> Spec:
    """Make a tiny case with only this option."""
    kept = {name: getattr(spec, name) for name in (option, *_NEEDS.get(option, ()))}
    tiny = Spec(spec.function, q=(4, 4), k=(4, 4), heads=1, **kept)
    return tiny if tiny.fault() is None else replace(tiny, page=spec.page)


def _without(spec: Spec, options: list[str]) -> Spec:
    names = {*options, *(name for name, needs in _NEEDS.items() if set(needs) & set(options))}
    if "v_dim" in names:
        names.add("dim")
    if "layout" in names:
        names.add("only")
    return replace(spec, **{name: _DEFAULTS[name] for name in names})


def _first(spec: Spec, accepts: Accepts, page_size: int) -> Spec | None:
    return next(filter(accepts, _forms(spec, page_size)), None)


def _forms(spec: Spec, page_size: int) -> Iterator[Spec]:
    """Yield the case with each mixture of what kernels tend to insist on, the fewest changes first."""
    choices: list[list[Change]] = [
        _lengths(spec),
        [{"dim": 128}] if spec.dim == _DEFAULTS["dim"] and not spec.v_dim else [],
        [{"bf16": True}],
        [{"fp8": "tensor"}, {"fp8": "cache"}] if spec.fp8 else [],
        _functions(spec, page_size),
        [{"causal": True, "right": -1}],
    ]
    mixtures = itertools.product(*([{}, *each] for each in choices))
    seen = set()
    for changes in sorted(mixtures, key=lambda mixture: sum(map(bool, mixture))):
        form = replace(spec, **{name: value for change in changes for name, value in change.items()})
        if form not in seen and form.fault() is None:
            seen.add(form)
            yield form


def _lengths(spec: Spec) -> list[Change]:
    """Return a key for each query, as many queries as keys, and one query."""
    return [{"k": tuple(map(max, spec.q, spec.k))}, {"q": spec.k}, {"q": (1,) * len(spec.q)}]


def _functions(spec: Spec, page_size: int) -> list[Change]:
    if spec.function not in ("dense", "varlen", "kvcache"):
        return []
    paged: list[Change] = [{"function": name, "page": spec.page or page_size} for name in ("varlen", "kvcache")]
    return paged if spec.page else [*({"function": name} for name in ("dense", "varlen", "kvcache")), *paged]
