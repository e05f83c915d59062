from fa_ci.analysis.features import by_feature, missing
from fa_ci.records.result import Case
from fa_ci.worker.conformance import catalogue


def test_a_missing_feature_is_not_blamed_on_those_it_is_paired_with():
    specs = catalogue.cases("flash-attn", "full")
    cases = [
        Case(
            each.id, "unsupported" if each.softcap else "failed" if each.leftpad else "passed", features=each.features()
        )
        for each in specs
    ]
    assert {each.name: each.status for each in by_feature(cases) if each.status != "passed"} == {
        "softcap": "unsupported",
        "leftpad": "failed",
    }


def test_a_fault_of_one_layout_in_the_backward_pass_is_put_down_to_the_layout():
    specs = catalogue.cases("sdpa", "full")
    cases = [
        Case(each.id, "failed" if each.only == "dout" and each.backward else "passed", features=each.features())
        for each in specs
    ]
    assert [each.name for each in by_feature(cases) if each.status != "passed"] == ["strided"]


def test_a_required_feature_for_which_no_case_ran_is_missing():
    cases = [Case("a", "passed", features=["causal"]), Case("b", "skipped", features=["softcap"])]
    assert missing(cases, ["causal", "softcap", "alibi"]) == ["softcap", "alibi"]
