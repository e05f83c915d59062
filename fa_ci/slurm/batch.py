"""One job of a plan as a batch script and the options of its `sbatch`."""

import shlex
import sys
from pathlib import Path

from fa_ci.planning.plan_file import PlannedJob
from fa_ci.resources import PACKAGE

# A job that was given no GPU can still see all of them, where the cluster does not confine devices.
_ONLY_ITS_OWN_GPUS = 'if [ -z "$CUDA_VISIBLE_DEVICES$ROCR_VISIBLE_DEVICES" ]; then export CUDA_VISIBLE_DEVICES=; fi'
# `-m fa_ci` would take a folder of that name in the checkout, and would not find a fa-ci that is not installed.
_START = "import sys; sys.path[0] = sys.argv.pop(1); from fa_ci.cli.main import main; main()"


def options(job: PlannedJob, log: Path) -> list[str]:
    """The rule's own options come last, and so win."""
    return [
        f"--job-name=fa-ci-{job.id}",
        f"--time={job.timeout_minutes}",
        f"--chdir={Path.cwd()}",
        f"--output={str(log).replace('%', '%%')}",
        "--nodes=1",
        "--export=ALL",
        "--no-requeue",  # a job that is preempted is missing, and does not start again unseen
        *job.sbatch,
    ]


def script(job: PlannedJob, plan: Path, out: Path) -> str:
    argv = [sys.executable, "-c", _START, str(PACKAGE.parent), "job", str(plan), job.id, f"--out={out}"]
    return f"#!/bin/sh\n{_ONLY_ITS_OWN_GPUS}\nexec {shlex.join(argv)}\n"
