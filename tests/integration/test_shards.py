"""Splitting a run, and joining it again."""

import json
import random

import pytest

from tests.support.helpers import PASSING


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
    assert merged.code == 0
    assert sorted(case["id"] for case in run["tests"]) == sorted(case["id"] for case in whole.result["tests"])
    assert project.fa_ci(f"compare {whole.folder} {tmp_path}/merged").code == 0
    alone = project.fa_ci(f"report {parts[0].folder}")
    assert alone.code == 1
    assert "no result of shard 2/2" in alone.last_line


@pytest.mark.slow
@pytest.mark.parametrize("change", ["files", "configurations"])
def test_shards_of_different_trees_or_settings_do_not_merge(project, tmp_path, change):
    project.write({"inner/test_a.py": PASSING, "inner/test_b.py": PASSING})
    first = project.configure(source={"path": "inner"}).run("--shard 1/2")
    if change == "files":
        project.write({"inner/kernel.py": ""})
    else:
        project.configure(source={"path": "inner"}, env={"FAST": "1"})
    merged = project.fa_ci(f"report {first.folder} {project.run('--shard 2/2').folder}")
    assert merged.code == 1
    assert f"the shards ran different {change}" in merged.last_line


_BODIES = ["pass"] * 8 + ["pytest.skip()", "pytest.skip()", "assert 0", "os.abort()"]
_COMMANDS = [
    "pytest",
    "pytest -x",
    "pytest test_a.py && pytest test_b.py",
    "pytest test_a.py; pytest test_a.py test_b.py",
    "pytest test_a.py && pytest test_b.py -k test_2",
    "pytest test_b.py -k test_2; pytest test_a.py",
    {"run": "sh wrapper.sh", "junit": "out.xml"},
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(14))
def test_a_sharded_run_gives_the_verdict_of_a_whole_one(project, seed):
    chance = random.Random(seed)
    for file in ("test_a.py", "test_b.py"):
        tests = [f"def test_{number}(): {chance.choice(_BODIES)}" for number in range(chance.randint(1, 3))]
        project.write({file: "\n".join(["import os, pytest", *tests])})
    project.write({"wrapper.sh": "pytest --junitxml out.xml"})
    whole = project.configure(tests={"unit": _COMMANDS[seed % len(_COMMANDS)]}).run()
    count = chance.randint(2, 3)
    folders = [str(project.run(f"--shard {index + 1}/{count}").folder) for index in range(count)]
    merged = project.fa_ci(f"report {' '.join(folders)} --format json")
    assert merged.code == whole.code, whole.output + merged.output
    # A shard gets past a failure that stops the whole run in another shard's tests, so it can have more.
    in_shards, in_one = (
        {(case["id"], case["status"]) for case in run["tests"] if case["status"] != "not-run"}
        for run in (json.loads(merged.stdout)[0], whole.result)
    )
    assert in_shards == in_one if whole.code == 0 else in_shards & in_one
