from tests.support.emulation import run_checks
from tests.support.gaps import GRAPH


def test_unmodified_gpu_code_runs_for_nvidia(project):
    assert run_checks(project, "cuda13.0", "", "cuda 90") == {"passed"}


def test_a_gap_excuses_no_other_test(project):
    project.write({"test_a.py": GRAPH + "def test_wrong():\n    assert 1 == 2\n"})
    done = project.configure().run(platform="cuda13.0")
    assert done.code == 1
    assert done.statuses == {"test_graph": "unsupported", "test_wrong": "failed"}
