"""Splitting a run, and joining it again."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fa_ci.analysis.merge import merge
from fa_ci.errors import UsageError
from fa_ci.records.result import Case, Environment, Result, Stage
from fa_ci.records.shards import Shard, split
from fa_ci.records.suites import SuiteOrders
from tests.helpers import PASSING

NAMES = st.text(max_size=4)


@given(st.lists(NAMES), st.dictionaries(NAMES, st.floats(-1, 1e6)), st.integers(1, 12), st.randoms())
def test_shards_are_disjoint_and_complete_in_whatever_order_each_collects(ids, durations, count, rng):
    durations |= {name: rng.random() for name in ids[::2]}
    chosen = [
        SuiteOrders(".", 1, shard=index, loads=[0.0] * count, durations=durations).select(rng.sample(ids, len(ids)))
        for index in range(count)
    ]
    assert sorted(name for shard in chosen for name in shard) == sorted(set(ids))


@pytest.mark.parametrize("tests", [24, 60, 942, 20_000])
@pytest.mark.parametrize("spread", ["even", "alike", "long-tailed"])
def test_the_slowest_of_8_shards_is_within_10_percent_of_the_ideal(tests, spread):
    rng = random.Random(tests)
    draw = {"even": rng.random, "alike": lambda: rng.uniform(5, 10), "long-tailed": lambda: rng.lognormvariate(0, 2)}
    for _ in range(20 if tests < 1000 else 1):
        durations = {f"test_{number}": draw[spread]() for number in range(tests)}
        shares, _ = split(durations, durations, [0.0] * 8)
        ideal = max(sum(durations.values()) / 8, *durations.values())
        assert max(sum(map(durations.get, share)) for share in shares) <= 1.1 * ideal


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "1/0", "a/b", "1/257", "-1/2", "١/٢"])
def test_a_shard_that_is_none(text):
    with pytest.raises(ValueError, match="I/N"):
        Shard.parse(text)


def shard(name, status="passed", digest="same", **fields):
    stage = Stage("test", "passed" if status == "passed" else "skipped")
    contents = {"stages": [stage], "tests": [Case(name, status, "unit")], "splits": {"unit": [digest]}, "shard": name}
    return Result(1, "passed" if status == "passed" else "failed", "cpu", "mine", "host", "cpu", **contents | fields)


@pytest.mark.parametrize(
    ("shards", "verdict", "reason"),
    [
        ([shard("1/2"), shard("2/2", "skipped")], "passed", ""),
        ([shard("1/3"), shard("3/3")], "failed", "no result of shard 2/3"),
        ([shard("1/2"), shard("2/2", digest="other")], "failed", "split it differently"),
        ([shard("1/2", "skipped"), shard("2/2", "skipped")], "failed", "nothing was checked"),
        ([shard(name, splits={"unit": [], "gpu": []}) for name in ("1/2", "2/2")], "failed", "gpu: no test ran"),
        ([shard(f"{n}/2", environment=Environment(package_commit=str(n))) for n in (1, 2)], "failed", "commits"),
    ],
)
def test_the_merge_judges_what_no_shard_can(shards, verdict, reason):
    (whole,) = merge(shards)
    assert (whole.verdict, reason in whole.reason) == (verdict, True)


def test_shards_of_different_runs_do_not_complete_each_other():
    assert [each.verdict for each in merge([shard("1/2"), shard("2/2", variant="Triton 3.6.0")])] == ["failed"] * 2
    with pytest.raises(UsageError, match="twice"):
        merge([shard("1/2"), shard("1/2")])


def test_a_sharded_run_covers_every_suite_and_follows_recorded_durations(project, tmp_path):
    slow = "import time, pytest\ndef test_a_slow(): time.sleep(0.5)\n"
    quick = "@pytest.mark.parametrize('n', range(5))\ndef test_quick(n): pass\n"
    report = '<testsuite><testcase name="whole"/></testsuite>'
    project.write({"test_a.py": slow + quick, "test_b.py": PASSING, "test_c.py": PASSING, "made.xml": report})
    suites = {
        "first": "pytest test_a.py",
        "other": {"run": "cp made.xml out.xml", "junit": "out.xml"},
        "twice": "pytest test_b.py && pytest test_c.py",
    }
    whole = project.configure(tests=suites).run()
    parts = [project.run(f"--shard {index}/2 --durations {whole.folder}") for index in (1, 2)]
    assert [part.code for part in parts] == [0, 0]
    assert [case["id"] for case in parts[0].result["tests"] if case["suite"] == "first"] == ["test_a.py::test_a_slow"]
    merged = project.fa_ci(f"report {parts[0].folder} {parts[1].folder} --format json --out {tmp_path}/merged")
    (run,) = json.loads(merged.stdout)
    assert (merged.code, sorted(case["id"] for case in run["tests"])) == (
        0,
        sorted(case["id"] for case in whole.result["tests"]),
    )
    assert project.fa_ci(f"compare {whole.folder} {tmp_path}/merged").code == 0
    alone = project.fa_ci(f"report {parts[0].folder}")
    assert (alone.code, "no result of shard 2/2" in alone.last_line) == (1, True)


def test_a_plan_is_carried_out_and_a_missing_job_fails_its_report(project, tmp_path):
    project.write({"test_a.py": PASSING}).configure()
    plan = json.loads(project.fa_ci(f"plan --repository a/b --format json --out {tmp_path}/plan").stdout)
    for job in plan["jobs"][:2]:  # the second has no test, which is no failure of the job
        assert project.fa_ci(f"job {tmp_path}/plan {job['id']} --out {tmp_path}/jobs/{job['id']}").code == 0
    assert project.fa_ci(f"report {tmp_path}/jobs").code == 0
    done = project.fa_ci(f"report {tmp_path}/jobs --plan {tmp_path}/plan")
    assert (done.code, "mine on cuda12.8: no result arrived" in done.last_line) == (1, True)
    assert project.fa_ci(f"report {tmp_path}/absent --plan {tmp_path}/plan").code == 1
    assert project.fa_ci(f"report {tmp_path}/jobs {tmp_path}/absent").code == 2
    assert project.write({"summary.md": "mine"}).fa_ci(f"report {tmp_path}/jobs --out .").code == 2
