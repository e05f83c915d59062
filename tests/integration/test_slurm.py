"""`fa-ci submit`, on the real Slurm of `scripts/test-slurm.sh`."""

import json
import os
import signal
import subprocess

import pytest
import yaml

from fa_ci.store.cache import Cache
from tests.support.helpers import Project, wait_for

CONF = os.environ.get("FA_CI_TEST_SLURM_CONF")
pytestmark = [
    pytest.mark.skipif(not CONF, reason="no private Slurm: start scripts/test-slurm.sh, as .ci/run does"),
    pytest.mark.xdist_group("slurm"),
]
TESTS = "import pytest\n@pytest.mark.parametrize('n', range(6))\ndef test_number(n): assert n != {}\n"


@pytest.fixture(autouse=True)
def cluster(monkeypatch):
    monkeypatch.setenv("SLURM_CONF", CONF)


def configure(project, slurm, *, planted=-1, shards=2, **package):
    project.write({"test_a.py": TESTS.format(planted)}).configure(**package)
    routing = {
        "runners": [{"slurm": slurm, "engine": "host", "device": "emulate"}],
        "matrices": {"mine": [{"platform": "rocm6.0", "shards": shards}]},
    }
    return project.write({"fa-ci.yaml": (project.root / "fa-ci.yaml").read_text() + yaml.safe_dump(routing)})


def queued(*states):
    return subprocess.check_output(["squeue", "-h", "-o%i", *(f"-t{each}" for each in states)], text=True).split()


def merged(done):
    (file,) = done.folder.glob("runs/*/result.json")
    return json.loads(file.read_text())


SUBMIT = "submit --matrix mine --out {out}"


@pytest.mark.slow
def test_two_shards_pass_and_a_planted_failure_is_red(project):
    done = configure(project, {"partition": "main", "options": ["--comment 'a b'"]}).fa_ci(SUBMIT)
    assert done.code == 0, done.output
    assert merged(done)["shards"] == 2
    assert len(merged(done)["tests"]) == 6
    assert "completed" in done.stdout
    again = configure(project, {}, planted=3).fa_ci(f"submit --matrix mine --out {done.folder}")
    assert again.code == 1
    assert [case["id"] for case in merged(done)["tests"] if case["status"] == "failed"] == ["test_a.py::test_number[3]"]


def test_a_cancelled_job_is_missing(project):
    configure(
        project, {}, tests={"unit": 'pytest && if [ "$FA_CI_SHARD" = 2/2 ]; then scancel $SLURM_JOB_ID; sleep 60; fi'}
    )
    done = project.fa_ci(SUBMIT)
    assert done.code == 1
    assert merged(done)["missing_shards"] == ["2/2"]
    assert "as CANCELLED" in done.stdout


@pytest.mark.parametrize(
    ("slurm", "said"),
    [({"partition": "absent"}, "Slurm refused"), ({"options": ["--deadline=now+1minutes"]}, "DEADLINE")],
)
def test_a_job_that_never_starts_is_missing(project, slurm, said):
    done = configure(project, slurm, shards=1).fa_ci(SUBMIT)
    assert done.code == 1
    assert "no result arrived" in merged(done)["reason"]
    assert said.lower() in done.stdout.lower()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_ctrl_c_or_a_lost_terminal_cancels_the_jobs(project, number):
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests themselves can run under `nohup`
    process = configure(project, {"partition": "closed"}).start(SUBMIT)
    signal.signal(signal.SIGHUP, before)
    wait_for(lambda: len(queued("PENDING")) == 2, 60)
    process.send_signal(number)
    assert project.finish(process).code == 128 + number
    assert queued("PENDING") == []


def test_a_queued_job_tests_what_was_submitted(project):
    configure(project, {"options": ["--hold"]}, planted=3, shards=1, known_failures="known.yaml")
    commit = project.commit({})
    process = project.start(SUBMIT)
    (job,) = wait_for(lambda: queued("PENDING"), 60)
    configure(project, {}, tests={"other": "pytest"}).commit({"known.yaml": "not: valid"})
    subprocess.run(["scontrol", "release", job], check=True)
    done = project.finish(process)
    assert f"commit {commit[:12]}" in done.stdout
    assert merged(done)["environment"]["package_commit"] == commit
    assert [(case["suite"], case["status"]) for case in merged(done)["tests"]][3] == ("unit", "failed")


@pytest.mark.parametrize(("gpus", "seen"), [(None, ""), (2, "0,1")])
def test_a_job_sees_the_gpus_that_slurm_gave_it(project, gpus, seen):
    """An install is not emulated, so it has the job's own variables."""
    slurm = {"gpus": gpus} if gpus else {}
    configure(project, slurm, shards=1, install=f'echo "${{CUDA_VISIBLE_DEVICES-unset}}" >"{project.root.parent}/seen"')
    assert project.fa_ci(SUBMIT, CUDA_VISIBLE_DEVICES="7").code == 0
    assert (project.root.parent / "seen").read_text() == f"{seen}\n"


def test_a_node_that_does_not_see_anothers_locks_leaves_its_files_alone(project, tmp_path):
    """On the far node `flock` always succeeds, as it does on GPFS."""
    blind = Project(tmp_path / "blind").write({"sitecustomize.py": "import fcntl\nfcntl.flock = lambda *_: None\n"})
    with Cache().scratch() as in_use:
        done = configure(project, {"partition": "far"}, shards=1).fa_ci(SUBMIT, PYTHONPATH=str(blind.root))
        assert done.code == 0, done.output
        assert in_use.is_dir()
