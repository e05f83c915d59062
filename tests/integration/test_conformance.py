"""The conformance suite, tried on a correct package and on ones with a planted bug."""

import shlex

import pytest

from fa_ci.records.conformance import Spec
from tests.support.conformance import in_torch


@pytest.fixture
def conform(project, own_python):
    project.add("plain_attention.py")
    return lambda options="", **env: project.fa_ci(f"conform plain_attention --out {{out}} {options}", **env)


@pytest.mark.parametrize("env", [{"WORK_IN_DTYPE": "1"}, {}])
@pytest.mark.slow
def test_a_correct_package_passes_the_full_tier(conform, env):
    done = conform("--tier full --require all", **env)
    assert done.code == 0, done.output
    assert set(done.statuses.values()) == {"passed"}


@pytest.mark.slow
def test_pytorchs_own_sdpa_passes(project, own_python):
    done = project.fa_ci("conform torch.nn.functional --out {out}")
    assert done.code == 0
    assert {case[:5] for case in done.statuses} == {"sdpa:"}


@pytest.mark.slow
def test_a_failure_comes_with_a_smaller_case_that_fails_again(project, conform):
    done = conform("--case dense:q=90/90,k=41/41,group=3,bf16,causal,softcap=1.5,backward", BUG="top-left")
    (case,) = done.result["tests"]
    assert done.code == 1
    assert case["status"] == "failed"
    assert "the bound is" in case["message"]
    smallest = Spec.parse(shlex.split(case["repeat"])[-1])
    assert smallest.features() == ["flash_attn_func", "fp16", "causal", "unequal-lengths"]
    assert sum(smallest.q + smallest.k) == 3
    assert project.fa_ci(case["repeat"].removeprefix("fa-ci "), BUG="top-left").code == 1


@pytest.mark.slow
@pytest.mark.parametrize(("bug", "status"), [("crash", "crashed"), ("hang", "timeout")])
def test_a_crash_or_a_hang_costs_one_case(conform, bug, status):
    cases = ["dense:q=1,k=1", "dense:q=1,k=1,dim=59", "dense:q=2,k=2"]
    done = conform("--jobs 1 --timeout 5 " + " ".join(f"--case {case}" for case in cases), BUG=bug)
    assert done.code == 1
    assert list(done.statuses.values()) == ["passed", status, "passed"]


@pytest.mark.slow
def test_the_many_calls_of_a_dropout_case_are_no_hang(project, own_python):
    module = """
        import time, plain_attention
        def flash_attn_func(*arguments, **options):
            time.sleep(1)
            return plain_attention.flash_attn_func(*arguments, **options)
    """
    project.add("plain_attention.py").write({"mine.py": module})
    done = project.fa_ci("conform mine --out {out} --timeout 5 --case dense:q=9,k=260,heads=1,dropout=0.25")
    assert done.code == 0, done.output
    assert done.result["tests"][0]["seconds"] > 5


@pytest.mark.slow
def test_unsupported_fails_only_where_it_is_required_or_all_there_is(conform):
    plain, capped = "--case dense:q=4,k=4", "--case dense:q=4,k=4,softcap=2"
    done = conform(f"{plain} {capped}", BUG="no-softcap")
    assert done.code == 0
    assert list(done.statuses.values()) == ["passed", "unsupported"]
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
    assert printed == ["None", "WrongError", *["UselessReferenceError"] * 3, "WrongError"]


def test_a_reference_that_is_not_finite_is_no_fault_of_the_package(conform):
    done = conform("--case dense:q=4,k=4,scale=inf")
    assert done.code == 3
    assert "fa-ci cannot judge" in done.last_line
