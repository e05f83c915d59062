import pytest

from tests.support.helpers import PASSING


def test_0_passed(project):
    project.write({"test_a.py": PASSING}).configure()
    before = project.snapshot()
    done = project.run()
    assert done.code == 0
    assert done.result["verdict"] == "passed"
    assert done.statuses == {"test_passes": "passed"}
    for line in (done.stdout.splitlines()[0], done.last_line):
        assert "mine on rocm6.0, host engine, emulated (no GPU)" in line
    assert done.result["environment"]["triton"] == "3.1.0"
    assert "Triton 3.1.0 stood in for" in done.stdout
    assert {"junit.xml", "summary.md", "report.html", "test.log"} <= {file.name for file in done.folder.iterdir()}
    assert project.snapshot() == before


def test_1_nothing_was_checked(project):
    done = project.configure(tests={}, benches={"b": "echo 1"}).run()
    assert done.code == 1
    assert done.result["verdict"] == "failed"
    assert done.result["bench_outputs"] == []
    assert "nothing was checked" in done.last_line
    assert "needs a GPU" in done.stage("bench")["reason"]


@pytest.mark.parametrize(
    ("options", "message"), [("--engine docker", "no Docker engine"), ("--device gpu", "no AMD GPU")]
)
def test_3_what_was_asked_for_never_falls_back(project, options, message):
    done = project.run(options)
    assert done.code == 3
    assert done.result["verdict"] == "error"
    assert message in done.last_line


def test_a_dry_run_shows_the_amd_workflow_and_writes_nothing(project, tmp_path):
    line = "run --platform rocm6.0 --package rocm-flash-attention --dry-run"
    done = project.fa_ci(line, FA_CI_CACHE=str(tmp_path / "cache"))
    assert done.code == 0
    for part in (
        "rocm6.0.2_ubuntu22.04",
        "2e9f2c2d20601c24b91a4c32a7b97ad1f8a55d88",
        "USE_TRITON_AMD=TRUE",
        "/dev/kfd",
    ):
        assert part in done.stdout
    assert not (tmp_path / "cache").exists()
