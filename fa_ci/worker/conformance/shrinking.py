"""Looks for a smaller case that fails in the same way: fewer options first, then fewer and shorter sequences."""

import time
from collections.abc import Callable, Iterator
from dataclasses import fields, replace

from fa_ci.records.conformance import Spec


def smaller(spec: Spec) -> Iterator[Spec]:
    for field in reversed(fields(spec)[4:]):
        if getattr(spec, field.name) != field.default:
            yield replace(spec, **{field.name: field.default})
    if spec.heads > 1:
        yield replace(spec, heads=1)
    if len(spec.q) > 1:
        for at in range(len(spec.q)):
            yield replace(spec, q=spec.q[:at] + spec.q[at + 1 :], k=spec.k[:at] + spec.k[at + 1 :])
    for cut in (lambda n: min(n, 1), lambda n: (n + 1) // 2, lambda n: n - n // 8 - (n > 1)):
        q, k = tuple(map(cut, spec.q)), tuple(map(cut, spec.k))
        yield from (replace(spec, q=q, k=k), replace(spec, q=q), replace(spec, k=k))


def shrink(spec: Spec, failure: Callable[[Spec], str | None], deadline: float) -> tuple[Spec, str] | None:
    """Return the smallest failing case found by `deadline` on the monotonic clock, with its message."""
    best = None
    candidates = smaller(spec)
    while (candidate := next(candidates, None)) and time.monotonic() < deadline:
        if candidate != spec and candidate.fault() is None and (message := failure(candidate)):
            spec, best, candidates = candidate, (candidate, message), smaller(candidate)
    return best
