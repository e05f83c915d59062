from fa_ci.records.conformance import FEATURES, Spec
from fa_ci.worker.conformance import catalogue


def test_ids_are_unique_and_hold_the_whole_case():
    cases = catalogue.cases("flash-attn", "full") + catalogue.cases("sdpa", "full")
    assert [Spec.parse(case.id) for case in cases] == cases
    assert len({case.id for case in cases}) == len(cases)
    assert {name for case in cases for api in ("flash-attn", "adapter") for name in case.features(api)} == set(FEATURES)
    assert set(catalogue.cases("flash-attn", "quick")) < set(cases)


def test_a_switch_that_is_set_to_zero_is_off():
    assert not Spec.parse("dense:q=4,k=4,causal=0").causal
    assert Spec.parse("dense:q=4,k=4,causal=1").causal
