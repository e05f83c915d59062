"""The conformance suite, tried on a correct package and on ones with a planted bug."""

import json
import os
import shlex
import subprocess

import pytest

from fa_ci.analysis.features import by_feature
from fa_ci.records.conformance import FEATURES, Spec
from fa_ci.records.result import Case
from fa_ci.worker.conformance import catalogue
from tests.helpers import PROGRAMS, ROOT


def in_torch(python, *arguments):
    return subprocess.check_output(
        [python, *arguments], env=os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    )


@pytest.fixture
def conform(project, own_python):
    project.add("plain_attention.py")
    return lambda options="", **env: project.fa_ci(f"conform plain_attention --out {{out}} {options}", **env)


def test_the_quick_tier_finds_every_planted_bug_and_no_other(torch_python):
    found = json.loads(in_torch(torch_python, PROGRAMS / "planted_bugs.py", "quick"))
    assert len(found) > 30
    assert [bug for bug, case in found.items() if case is None] == [""]


@pytest.mark.parametrize("env", [{"WORK_IN_DTYPE": "1"}, {}])
@pytest.mark.slow
def test_a_correct_package_passes_the_full_tier(conform, env):
    done = conform("--tier full --require all", **env)
    assert (done.code, set(done.statuses.values())) == (0, {"passed"}), done.output


@pytest.mark.slow
def test_pytorchs_own_sdpa_passes(project, own_python):
    done = project.fa_ci("conform torch.nn.functional --out {out}")
    assert (done.code, {case[:5] for case in done.statuses}) == (0, {"sdpa:"})


@pytest.mark.slow
def test_a_failure_comes_with_a_smaller_case_that_fails_again(project, conform):
    done = conform("--case dense:q=90/90,k=41/41,group=3,bf16,causal,softcap=1.5,backward", BUG="top-left")
    (case,) = done.result["tests"]
    assert (done.code, case["status"], "the bound is" in case["message"]) == (1, "failed", True)
    smallest = Spec.parse(shlex.split(case["repeat"])[-1])
    assert smallest.features() == ["flash_attn_func", "causal", "unequal-lengths"]
    assert sum(smallest.q + smallest.k) == 3
    assert project.fa_ci(case["repeat"].removeprefix("fa-ci "), BUG="top-left").code == 1


@pytest.mark.parametrize(("bug", "status"), [("crash", "crashed"), ("hang", "timeout")])
def test_a_crash_or_a_hang_costs_one_case(conform, bug, status):
    cases = ["dense:q=1,k=1", "dense:q=1,k=1,dim=59", "dense:q=2,k=2"]
    done = conform("--jobs 1 --timeout 5 " + " ".join(f"--case {case}" for case in cases), BUG=bug)
    assert (done.code, list(done.statuses.values())) == (1, ["passed", status, "passed"])


@pytest.mark.slow
def test_unsupported_fails_only_where_it_is_required_or_all_there_is(conform):
    plain, capped = "--case dense:q=4,k=4", "--case dense:q=4,k=4,softcap=2"
    done = conform(f"{plain} {capped}", BUG="no-softcap")
    assert (done.code, list(done.statuses.values())) == (0, ["passed", "unsupported"])
    assert conform(f"{plain} {capped} --require softcap", BUG="no-softcap").code == 1
    assert conform(f"{capped} --unsupported softcap").code == 1


def test_the_comparator_never_lets_nan_pass(torch_python):
    script = """
import torch
from fa_ci.worker.conformance import bounds
good, nan = torch.ones(4).double(), torch.tensor([1, 1, 1, float("nan")]).double()
trios = [(good, good, good), (nan, good, good), (good, nan, good), (good, good, nan), (nan, nan, nan)]
for trio in [*trios, (good[:1], good, good)]:
    try:
        print(bounds.check("out", *trio, torch.float16))
    except (bounds.WrongError, ArithmeticError) as error:
        print(type(error).__name__)
"""
    printed = in_torch(torch_python, "-c", script).decode().split()
    assert printed == ["None", "WrongError", "ArithmeticError", "ArithmeticError", "ArithmeticError", "WrongError"]


def test_ids_are_unique_and_hold_the_whole_case():
    cases = catalogue.cases("flash-attn", "full") + catalogue.cases("sdpa", "full")
    assert [Spec.parse(case.id) for case in cases] == cases
    assert len({case.id for case in cases}) == len(cases)
    assert {feature for case in cases for feature in case.features()} == set(FEATURES)
    assert set(catalogue.cases("flash-attn", "quick")) < set(cases)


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
