"""The test and bench stages."""

import pytest

from tests.support.helpers import PASSING
from tests.support.suites import MIXED


@pytest.mark.slow
def test_a_real_failure_shows_the_size_of_the_error_and_the_kernels_own_line(project):
    tests = """
        import pytest, torch, triton, triton.language as tl
        @triton.jit
        def broken(pointer):
            tl.store(pointer, tl.zeros([3], tl.float32))
        @pytest.mark.parametrize("number", range(8))
        def test_raises(number):
            broken[(1,)](torch.ones(1, device="cuda"))
        def test_differs():
            torch.testing.assert_close(torch.ones(4), torch.full([4], 1.25))
    """
    done = project.write({"test_a.py": tests}).configure().run(platform="rocm7.2")
    text = (done.folder / "summary.md").read_text()
    assert "8 tests, for one cause" in text
    assert "at test_a.py:5: tl.store(pointer" in text
    assert "Greatest absolute difference: 0.25" in text
    assert "triton/" not in text


@pytest.mark.slow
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
    assert quick.code == 0
    assert list(quick.statuses) == ["test_small"]
    assert full.code == 0
    assert sorted(full.statuses) == ["test_large", "test_small"]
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
    assert "stale: the command did not write stale.xml" in done.last_line
