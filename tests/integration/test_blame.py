"""Exit 3 needs evidence, secrets stay masked, and a result is always that of the latest run."""

import json
import os
import shlex

import pytest

from tests.support.engine import LOCAL, in_docker
from tests.support.helpers import PASSING, buildable
from tests.support.network import serving


def test_a_test_that_speaks_of_a_full_disk_is_the_packages_failure(project):
    project.write({"test_it.py": "def test_it(): raise OSError(28, 'No space left on device')\n"})
    done = project.configure().run()
    assert (done.code, done.statuses) == (1, {"test_it": "failed"})
    assert "No space left" in done.result["tests"][0]["message"]


def test_an_early_hiccup_of_the_network_does_not_excuse_a_build(project):
    install = "echo 'Connection reset by peer'; echo 'kernel.c:1: error: expected a semicolon'; exit 1"
    done = project.configure(source=".", install=install).run()
    assert (done.code, done.stage("install")["status"]) == (1, "failed")
    assert "expected a semicolon" in done.last_line


def test_an_index_that_is_down_during_the_install_is_not_the_packages_fault(project, tmp_path):
    assert project.write({"test_it.py": PASSING}).configure().run().code == 0
    project.configure(source=".", install="pip install no-such-helper")
    with serving(tmp_path, failures=1000) as index:
        settings = {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": index.url,
            "PIP_EXTRA_INDEX_URL": "",
            "PIP_RETRIES": "1",
        }
        done = project.run(**settings)
    assert (done.code, done.stage("install")["status"]) == (3, "error")


def test_a_console_that_is_closed_loses_no_run(project):
    process = project.write({"test_it.py": PASSING}).configure().start("run --platform rocm6.0 --out {out}")
    process.stdout.close()
    assert process.wait() == 0
    process.stderr.close()
    assert json.loads((project.out / "result.json").read_text())["verdict"] == "passed"


def test_a_console_that_is_not_utf8_loses_no_run(project):
    done = project.write({"test_it.py": "def test_中(): assert 0\n"}).configure().run(PYTHONIOENCODING="ascii")
    assert done.code == 1
    assert done.statuses == {"test_中": "failed"}


def test_a_secret_is_masked_before_its_message_is_cut(project, engine):
    secret = "hf_0123456789abcdefghijklmnopqrstuv"
    test = """
        import os, pytest
        @pytest.mark.parametrize("before", [10, 230, 450, 470, 1450])
        def test_it(before): raise RuntimeError("x" * before + os.environ["HF_TOKEN"] + "y" * 4000)
    """
    project.write({"test_it.py": test}).configure({"local": LOCAL}, env={"HF_TOKEN": secret})
    done = project.run(f"--engine {engine}", "local")
    assert done.code == 1
    for text in (done.output, *(file.read_text() for file in done.folder.iterdir())):
        assert secret[:12] not in text
        assert secret[-12:] not in text


@pytest.mark.parametrize("mistake", ["--platform nowhere", "--baseline missing", "--config missing.yaml", "--typo"])
def test_an_earlier_result_does_not_survive_a_run_that_stops_at_once(project, mistake):
    green = project.write({"test_it.py": PASSING}).configure().run()
    assert project.fa_ci(f"run --platform rocm6.0 --out {green.folder} {mistake}").code == 2
    assert project.fa_ci(f"report {green.folder}").code != 0


@pytest.mark.slow
def test_the_repeat_command_repeats_the_run(project):
    base = project.write({"test_it.py": PASSING + "def test_old(): assert 0\n"}).configure().run()
    head = project.run(f"--baseline {base.folder} --durations {base.folder}")
    again = project.fa_ci(shlex.join(shlex.split(head.result["repeat"])[1:]) + " --out {out}")
    assert again.code == head.code == 0
    assert "--durations" in again.result["repeat"]


@in_docker
def test_a_container_can_run_as_any_user(project, api, image):
    test = "import os, mine\ndef test_it(): open('made', 'w').close(); assert os.getuid() == 1234\n"
    project.write(buildable() | {"test_it.py": test})
    project.configure({"local": LOCAL | {"container": {"user": "1234"}}}, source=".")
    done = project.run("--engine docker", "local")
    assert done.code == 0, done.output


@pytest.mark.parametrize(("gibibytes", "code"), [(40, 3), (400, 1)])
def test_memory_that_the_gpu_has_and_the_host_lacks_is_not_the_packages_fault(project, gibibytes, code):
    test = f"""
        import resource, torch
        def test_it():
            resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))
            torch.empty({gibibytes} << 30, dtype=torch.uint8, device="cuda")
    """
    done = project.write({"test_it.py": test}).configure().run("--arch h100", "cuda13.0")
    assert done.code == code
    assert ("out of memory" in done.last_line) == (code == 3), done.last_line
