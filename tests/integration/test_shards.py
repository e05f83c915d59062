"""Splitting a run, and joining it again."""

import json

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
