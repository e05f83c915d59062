"""Lays a problem's tensors out for one form of a call: as they are, end to end, or in the pages of a cache."""

from __future__ import annotations

import itertools
import math

import torch

from fa_ci.records.apis import ADAPTER
from fa_ci.records.conformance import Spec
from fa_ci.records.problems import SOFTCAP, WINDOW, Problem
from fa_ci.worker.apis.base import Adapter
from fa_ci.worker.apis.call import Call
from fa_ci.worker.microbench import variants
from fa_ci.worker.microbench.inputs import DESCALES, Inputs

_FORMS = {
    "dense": ("dense", "varlen", "paged", "kvcache"),
    "varlen": ("varlen", "paged"),
    "decode": ("kvcache", "paged", "dense"),
    "mixed": ("paged",),
}


def forms(problem: Problem) -> tuple[str, ...]:
    """Return the forms that can hold the problem, its own first."""
    if problem.page:
        return ("kvcache", "paged") if problem.kind == "decode" else ("paged",)
    return ("paged",) if problem.variant == "freed-pages" else _FORMS[problem.kind]


def as_a_case(problem: Problem, form: str, page_size: int) -> Spec:
    """Describe the problem as the conformance suite would, so that an adapter can say whether it takes it."""
    return Spec(
        function="varlen" if form == "paged" else form,
        q=tuple(problem.queries),
        k=tuple(problem.lengths),
        heads=problem.kv_heads,
        group=problem.heads // problem.kv_heads,
        dim=problem.dim,
        v_dim=problem.v_dim,
        bf16=problem.dtype != "fp16",
        fp8="tensor" if problem.dtype == "fp8" else "",
        causal=problem.is_causal or (problem.kind == "decode" and form == "paged"),  # one query sees all either way
        left=WINDOW if problem.has_a_window else -1,
        softcap=SOFTCAP if problem.variant == "softcap" else 0.0,
        alibi="heads" if problem.variant == "alibi" else "",
        sinks=problem.variant == "sinks",
        page=problem.page or (page_size if form == "paged" else 0),
        freed=problem.variant == "freed-pages",
    )


def call(inputs: Inputs, spec: Spec, adapter: Adapter, *, has_backward: bool) -> Call:
    q, k, v = inputs.leaves
    if spec.uses_a_cache or not has_backward:
        q, k, v = q.detach(), k.detach(), v.detach()
    if spec.is_varlen:
        q, k, v = q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1)
    elif spec.page:
        q, k, v = q.reshape(len(spec.q), -1, *q.shape[2:]), k.flatten(0, 1), v.flatten(0, 1)
    made = Call(form=spec.form, q=q, k=k, v=v, causal=spec.causal, softcap=spec.softcap)
    made.max_seqlen_q, made.max_seqlen_k = max(spec.q), max(spec.k)

    def integers(values: object) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.int32, device=q.device)

    if spec.is_varlen:
        made.cu_seqlens_q, made.cu_seqlens_k = (integers([0, *itertools.accumulate(each)]) for each in (spec.q, spec.k))
    if spec.page or (spec.uses_a_cache and adapter.name == ADAPTER):  # the bundled ones take a full cache as it is
        made.seqlens_k = integers(spec.k)
    if spec.page:
        made.block_table = _table(spec).to(q.device)
        made.k, made.v = (_in_pages(each, spec, made.block_table) for each in (k, v))
        if spec.is_latent:
            made.v = made.k[..., : spec.v_dim]
    if spec.left >= 0:
        made.window_left, made.window_right = spec.left, 0
    if spec.alibi:
        made.alibi_slopes = variants.slopes(inputs.problem, torch.arange(inputs.problem.heads, device=q.device))
    if inputs.sinks is not None:
        made.sinks = inputs.sinks.to(adapter.sinks_dtype)
    for name, descale in DESCALES.items() if spec.fp8 else ():
        setattr(made, name, (getattr(made, name) / descale).to(adapter.fp8_dtype()))
        setattr(made, f"{name}_descale", torch.full((len(spec.q), spec.heads), descale, device=q.device))
    return made


def _table(spec: Spec) -> torch.Tensor:
    """Give each sequence its pages out of order, as an engine that has run for a while does."""
    counts = [math.ceil(length / spec.page) for length in spec.k]
    pages = torch.randperm(sum(counts), generator=torch.Generator().manual_seed(0), dtype=torch.int32)
    return torch.nn.utils.rnn.pad_sequence(list(pages.split(counts)), batch_first=True)


def _in_pages(flat: torch.Tensor, spec: Spec, table: torch.Tensor) -> torch.Tensor:
    cache = flat.new_zeros(int(table.max()) + 1, spec.page, *flat.shape[1:])
    for pages, sequence, queries in zip(table.long(), flat.split(spec.k), spec.q, strict=True):
        rows = torch.arange(len(sequence), device=flat.device)
        cache[pages[rows // spec.page], rows % spec.page] = sequence
        if spec.freed:
            cache[pages[: max(len(sequence) - queries - spec.left, 0) // spec.page]] = float("nan")
    return cache
