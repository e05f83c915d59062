import shlex

from tests.support.suites import MIXED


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
    assert again.code == 1
    assert "1 failed" in again.stdout


def test_tokens_reach_no_log_and_no_result(project):
    leak = "import os\ndef test_leaks():\n    assert os.environ['API_TOKEN'] + ' https://me:hunter2@host/' == ''\n"
    done = project.write({"test_a.py": leak}).configure().run("--verbose", API_TOKEN="s3cr3t-value")
    assert done.statuses == {"test_leaks": "failed"}
    assert "***" in done.stdout
    for text in [done.output, *(file.read_text() for file in done.folder.iterdir())]:
        assert "s3cr3t-value" not in text
