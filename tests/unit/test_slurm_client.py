import os

from fa_ci.slurm import client
from tests.support.helpers import Project

PROGRAMS = {
    "sbatch": "echo '7;far'",
    "squeue": 'test "$1" = --clusters=far && echo "CLUSTER: far" && echo "7|RUNNING|None"; true',
    "scancel": 'echo "$@" >"$(dirname "$0")/cancelled"',
}


def test_a_job_on_another_cluster_is_asked_for_and_cancelled_there(tmp_path, monkeypatch):
    """A real Slurm takes `--clusters` only with an accounting database."""
    Project(tmp_path).write({name: f"#!/bin/sh\n{text}\n" for name, text in PROGRAMS.items()})
    for name in PROGRAMS:
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    job = client.submit(["--clusters=far"], "")
    assert client.states([job]) == {job: client.State("RUNNING")}
    client.cancel([job])
    assert (tmp_path / "cancelled").read_text() == "--clusters=far 7\n"
