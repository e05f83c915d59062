"""The search for a form of a case that an implementation accepts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fa_ci.records.conformance import Spec
from fa_ci.worker.conformance import catalogue, forms

CASES = catalogue.cases("flash-attn", "quick")


def serves(spec):
    return spec.form == "paged" and spec.causal and spec.bf16 and not spec.lse


@pytest.mark.parametrize(
    ("case", "accepts", "expected"),
    [
        ("dense:q=4,k=9,softcap=2", lambda spec: spec.causal, "dense:q=4,k=9,causal,softcap=2"),
        ("dense:q=4,k=9,left=2,backward", lambda spec: not spec.backward, "dense:q=4,k=9,left=2"),
        ("kvcache:q=1,k=9,page=16,new=3,rotary=32", lambda spec: not spec.new, "kvcache:q=1,k=9,page=16"),
        ("dense:q=4,k=9,group=2,lse", serves, "varlen:q=4,k=9,group=2,bf16,causal,page=16"),
        ("dense:q=4,k=9,causal", lambda spec: spec.q == spec.k, "dense:q=9,k=9,causal"),
        ("dense:q=4,k=9,scale=2", lambda spec: spec.dim == 128 and spec.q[0] == 1, "dense:q=1,k=9,dim=128,scale=2"),
        ("dense:q=4,k=9,scale=2,softcap=2", lambda spec: not spec.softcap, "dense:q=4,k=9,scale=2"),
        ("dense:q=4,k=9,softcap=2", lambda spec: not spec.softcap, None),
        ("dense:q=4,k=9", lambda spec: False, None),
    ],
)
def test_the_nearest_form(case, accepts, expected):
    found = forms.nearest(Spec.parse(case), accepts, page_size=16)
    assert (found and found.id) == expected


@given(st.sampled_from(CASES), st.sets(st.sampled_from(["backward", "non-causal", "fp16", "append", "lse", "softcap"])))
def test_a_form_is_valid_and_keeps_what_the_implementation_has(spec, lacking):
    def accepts(form):
        return not lacking.intersection(form.features())

    found = forms.nearest(spec, accepts, page_size=256)
    if found:
        assert found.fault() is None
        assert accepts(found)
        assert (found.scale, found.group, found.sinks, found.alibi) == (spec.scale, spec.group, spec.sinks, spec.alibi)
    else:
        assert not any((spec.scale, spec.group > 1, spec.sinks, spec.alibi))
