from fa_ci.analysis.features import by_feature, checked_something, missing
from fa_ci.records.conformance import Spec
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


def case(name, status, **fields):
    return Case(Spec.parse(name).id, status, features=Spec.parse(name).features(), **fields)


def test_a_feature_that_runs_in_another_form_is_supported():
    accepted = case("dense:q=4,k=4,causal,softcap=2", "passed")
    cases = [case("dense:q=4,k=4,softcap=2,backward", "unsupported", tried_as=accepted.id), accepted]
    assert {each.name for each in by_feature(cases) if each.status != "passed"} == {"backward", "non-causal"}
    assert missing(cases, ["softcap"]) == []
    assert missing(cases, ["all"]) == ["backward", "non-causal"]


def test_a_feature_that_failed_once_is_not_called_unsupported():
    cases = [case("dense:q=4,k=4", "failed"), case("dense:q=4,k=4,dim=96", "failed")]
    cases += [case("dense:q=4,k=4,causal", "passed"), case("dense:q=4,k=4,dim=59", "unsupported")]
    assert [each.name for each in by_feature(cases) if each.status == "unsupported"] == ["dim-not-multiple-of-8"]


def test_a_feature_that_is_always_refused_stays_unsupported_if_another_fault_comes_first():
    forward = case("dense:q=4,k=4", "passed")
    cases = [forward, case("dense:q=4,k=4,backward", "unsupported", tried_as=forward.id)]
    cases += [case("dense:q=4,k=4,dim=8", "failed"), case("dense:q=4,k=4,dim=8,backward", "failed")]
    found = {each.name: each for each in by_feature(cases)}
    assert found["backward"].status == "unsupported"
    assert not found["backward"].was_checked
    assert found["dim-under-16"].was_checked


def test_all_covers_every_feature_that_is_tried():
    cases = [case("dense:q=4,k=4", "passed"), case("dense:q=4,k=4,sinks", "unsupported")]
    cases.append(case("dense:q=4,k=4,bf16,fp8=tensor", "skipped"))
    cases.append(case("dense:q=4,k=4,bf16", "passed"))
    assert missing(cases, ["all"]) == ["sinks"]


def test_empty_sequences_alone_check_nothing_of_kernels_that_need_a_gpu():
    empty, unseen = case("dense:q=0,k=4", "passed"), case("dense:q=4,k=4", "unsupported", needs_gpu="CuTe")
    assert checked_something([empty])
    assert not checked_something([empty, unseen])
