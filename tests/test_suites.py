"""The test and bench stages."""

import shlex

from tests.helpers import PASSING

MIXED = """
import itertools, os, pytest

@pytest.fixture
def broken():
    raise RuntimeError("in the fixture")

def test_first(): assert True
def test_fails(): assert 1 == 2
def test_errors(broken): pass
def test_skips(): pytest.skip("not today")
def test_crashes(): os.abort()
def test_leaves_quietly(): os._exit(0)
def test_hangs(): sum(itertools.repeat(0))
def test_last(): assert True
"""


def test_each_test_gets_its_own_result_and_a_crash_costs_one(project):
    done = project.write({"tests/test_a.py": MIXED}).configure(tests={"unit": {"run": "pytest", "timeout": 3}}).run()
    assert done.code == 1
    assert done.statuses == {
        "test_first": "passed",
        "test_fails": "failed",
        "test_errors": "failed",
        "test_skips": "skipped",
        "test_crashes": "crashed",
        "test_leaves_quietly": "crashed",
        "test_hangs": "timeout",
        "test_last": "passed",
    }
    failed = done.result["tests"][1]
    assert failed["id"] == "tests/test_a.py::test_fails"
    again = project.fa_ci(shlex.join(shlex.split(failed["repeat"])[1:]))
    assert (again.code, "1 failed" in again.stdout) == (1, True)


def test_xdist_workers_report_too(project):
    suite = {"run": "pytest -n 2 -k 'first or fails or crashes or last'"}
    done = project.write({"test_a.py": MIXED}).configure(requires=["pytest-xdist"], tests={"unit": suite}).run()
    assert done.statuses == {
        "test_first": "passed",
        "test_fails": "failed",
        "test_crashes": "crashed",
        "test_last": "passed",
    }


def test_no_suite_passes_without_a_test_that_passed(project):
    files = {
        "test_a.py": PASSING,
        "test_skips.py": "import pytest\ndef test_gpu(): pytest.skip()",
        "test_bad.py": "import absent",
    }
    suites = {
        "all-skipped": "pytest test_skips.py",
        "none-selected": "pytest test_a.py -k nothing",
        "no-runner": "true",
        "masked": "pytest test_bad.py || true",
        "fails-afterwards": "pytest test_a.py && false",
    }
    done = project.write(files).configure(tests=suites).run()
    assert done.code == 1
    assert [name for name in suites if f"{name}: " not in done.stage("test")["reason"]] == []


def test_emulation_and_tiers_choose_what_runs(project):
    project.write({"test_a.py": "def test_small(): assert True\ndef test_large(): assert True"})
    suites = {
        "unit": {"run": "pytest", "emulate": "pytest -k small"},
        "gpu": {"run": "false", "emulate": False},
        "long": {"run": "PYTHONPATH=. pytest -k large", "tier": "full"},
    }
    quick, full = project.configure(tests=suites).run(), project.run("--tier full")
    assert (quick.code, list(quick.statuses)) == (0, ["test_small"])
    assert (full.code, sorted(full.statuses)) == (0, ["test_large", "test_small"])
    assert sum(note.startswith("The suite") for note in quick.result["left_out"]) == 3


def test_another_runner_reports_through_junit(project):
    report = '<testsuite><testcase name="a"/><testcase name="b"><failure message="off by one"/></testcase></testsuite>'
    project.write({"made.xml": report, "stale.xml": report.replace("failure", "other")})
    suites = {
        "real": {"run": "cp made.xml out.xml", "junit": "out.xml"},
        "stale": {"run": "true", "junit": "stale.xml"},
    }
    done = project.configure(tests=suites).run()
    assert done.statuses == {"a": "passed", "b": "failed"}
    assert "stale: no test ran" in done.last_line


def test_tokens_reach_no_log_and_no_result(project):
    leak = "import os\ndef test_leaks():\n    assert os.environ['API_TOKEN'] + ' https://me:hunter2@host/' == ''\n"
    done = project.write({"test_a.py": leak}).configure().run("--verbose", API_TOKEN="s3cr3t-value")
    assert done.statuses == {"test_leaks": "failed"}
    assert "***" in done.stdout
    for text in [done.output, *(file.read_text() for file in done.folder.iterdir())]:
        assert "s3cr3t-value" not in text
