"""Chooses the catalogue's cases for one calling convention."""

import functools
from collections.abc import Collection
from dataclasses import replace

from fa_ci.records.conformance import MLA, Spec
from fa_ci.worker.apis.base import Adapter
from fa_ci.worker.conformance import catalogue, forms
from fa_ci.worker.conformance.serving_cases import PAGE


def cases(adapter: Adapter, tier: str, required: Collection[str]) -> list[Spec]:
    """A case that the convention cannot express takes the nearest form that it can, or is left out."""
    left_out = adapter.by_name - set(required)
    if MLA & set(required):
        left_out -= {"value-dim"}
    is_expressible = functools.cache(lambda spec: adapter.lacks(spec) is None)
    chosen: list[Spec | None] = []
    for listed in catalogue.cases(adapter.name, tier):
        spec = replace(listed, page=listed.page // PAGE * adapter.page_size)
        if not left_out.intersection(spec.features()):
            chosen.append(spec if is_expressible(spec) else forms.nearest(spec, is_expressible, adapter.page_size))
    return [spec for spec in dict.fromkeys(chosen) if spec]
