"""Exit codes, and the commands that run nothing."""

import os

import pytest

from tests.support.helpers import PASSING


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


def test_3_a_failed_download_is_not_the_packages(project):
    project.write({"test_a.py": PASSING}).configure().run("--stage image")
    project.configure(requires=["fa-ci-test-unreachable"])
    offline = {"PIP_INDEX_URL": "http://127.0.0.1:9/simple", "PIP_RETRIES": "1", "PIP_CONFIG_FILE": os.devnull}
    done = project.run(**offline, PIP_EXTRA_INDEX_URL="")
    assert done.code == 3
    assert done.stage("install")["status"] == "error"


def test_out_never_overwrites_the_users_files(project):
    done = project.write({"summary.md": "mine"}).fa_ci("run --platform cpu --out .")
    assert done.code == 2
    assert (project.root / "summary.md").read_text() == "mine"


@pytest.mark.parametrize("command", ["run", "upgrade"])
def test_a_triton_that_the_platform_cannot_load_is_refused(project, command):
    done = project.fa_ci(f"{command} --platform rocm6.0 --triton 3.6.0")
    assert done.code == 2
    assert "The newest that it can load is 3.4.0" in done.output
