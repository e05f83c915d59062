"""Exit codes, and the commands that run nothing."""

import os
import subprocess
import sys

import pytest

from tests.helpers import PASSING


def test_0_passed(project):
    project.write({"test_a.py": PASSING}).configure()
    before = project.snapshot()
    done = project.run()
    assert (done.code, done.result["verdict"], done.statuses) == (0, "passed", {"test_passes": "passed"})
    for line in (done.stdout.splitlines()[0], done.last_line):
        assert "mine on rocm6.0, host engine, emulated (no GPU)" in line
    assert done.result["environment"]["triton"] == "3.1.0"
    assert "Triton 3.1.0 stood in for" in done.stdout
    assert {"junit.xml", "summary.md", "report.html", "test.log"} <= {file.name for file in done.folder.iterdir()}
    assert project.snapshot() == before


def test_1_nothing_was_checked(project):
    done = project.configure(tests={}, benches={"b": "echo 1"}).run()
    assert (done.code, done.result["verdict"], done.result["bench_outputs"]) == (1, "failed", [])
    assert "nothing was checked" in done.last_line
    assert "needs a GPU" in done.stage("bench")["reason"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run", "--platform"),
        ("run --platform rocm6", "Did you mean"),
        ("run --platform rocm6.0 --package fa_kernels", "Did you mean 'fa-kernels'?"),
        ("run --platform rocm6.0 --arch h100", "does not suit"),
        ("run --platform rocm6.0 --source . --ref main", "exclude each other"),
        ("run --platform rocm6.0 --config missing.yaml", "cannot read missing.yaml"),
        ("run --platform cpu --device gpu", "runs on the CPU"),
        ("run --platform native --engine docker", "no image"),
        ("run --platform rocm6.0 --triton 3.1.77", "not published"),
        ("build --platform rocm6.0 --push", "--registry"),
        ("check --arch gfx950 --triton 3.2.0 -- true", "does not know gfx950"),
        ("check --arch gfx1030 --triton 3.9.0 -- true", "3.8.0 or earlier"),
        ("check --arch h100 -- no-such-program", "is no command"),
        ("conform m --case dense:bogus", "no part of a case"),
        ("upgrade --platform rocm6.1 --triton 3.1", "already"),
        ("compare . .", "cannot read"),
    ],
)
def test_2_wrong_usage(project, line, message):
    done = project.fa_ci(line)
    assert done.code == 2
    assert message in done.output
    assert "Traceback" not in done.output


@pytest.mark.parametrize(
    ("options", "message"), [("--engine docker", "no Docker engine"), ("--device gpu", "no AMD GPU")]
)
def test_3_what_was_asked_for_never_falls_back(project, options, message):
    done = project.run(options)
    assert (done.code, done.result["verdict"]) == (3, "error")
    assert message in done.last_line


def test_3_a_failed_download_is_not_the_packages(project):
    project.write({"test_a.py": PASSING}).configure().run("--stage image")
    project.configure(requires=["fa-ci-test-unreachable"])
    offline = {"PIP_INDEX_URL": "http://127.0.0.1:9/simple", "PIP_RETRIES": "1", "PIP_CONFIG_FILE": os.devnull}
    done = project.run(**offline, PIP_EXTRA_INDEX_URL="")
    assert (done.code, done.stage("install")["status"]) == (3, "error")


def test_out_never_overwrites_the_users_files(project):
    done = project.write({"summary.md": "mine"}).fa_ci("run --platform cpu --out .")
    assert (done.code, (project.root / "summary.md").read_text()) == (2, "mine")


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


def test_help_imports_nothing_heavy():
    script = "import sys, fa_ci.cli.main; print({'pydantic', 'docker', 'rich', 'yaml', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
