"""Calls of `sbatch`, `squeue` and `scancel`."""

import os
import shutil
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fa_ci.errors import InfrastructureError
from fa_ci.machine.gpus import VISIBILITY

CALL_SECONDS = 120
RAN_TO_ITS_END = ("COMPLETED", "FAILED")
FORGOTTEN = "FORGOTTEN"  # Slurm no longer lists it, and fa-ci did not see how it ended
_ENDINGS = (
    *RAN_TO_ITS_END,
    *("CANCELLED", "PREEMPTED", "TIMEOUT", "DEADLINE", "NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY", "REVOKED", FORGOTTEN),
)


@dataclass(frozen=True)
class State:
    name: str
    reason: str = ""  # why it is waiting

    @property
    def has_ended(self) -> bool:
        return self.name in _ENDINGS


def require() -> None:
    if missing := [name for name in ("sbatch", "squeue", "scancel") if not shutil.which(name)]:
        raise InfrastructureError(f"{missing[0]} is not on PATH. Run this on a login node of the cluster.")


def submit(options: Sequence[str], script: str) -> str:
    """Return the job's id. After `--clusters`, a semicolon and the cluster's name follow it."""
    return _call(["sbatch", "--parsable", *options], script).strip()


def states(ids: Collection[str]) -> dict[str, State]:
    found: dict[str, State] = {}
    for options, by_number in _by_cluster(ids).items():
        # Asked for by id, `squeue` fails once Slurm has forgotten the job.
        asked = ["--noheader", "--all", "--states=all", f"--user={os.getuid()}", "--format=%i|%T|%r"]
        rows = (line.split("|", 2) for line in _call(["squeue", *options, *asked]).splitlines())
        known = {row[0]: State(row[1], "" if row[2] == "None" else row[2]) for row in rows if len(row) == 3}
        found |= {each: known.get(number, State(FORGOTTEN)) for number, each in by_number.items()}
    return found


def cancel(ids: Collection[str]) -> None:
    for options, by_number in _by_cluster(ids).items():
        _call(["scancel", *options, *by_number])


def _by_cluster(ids: Collection[str]) -> dict[tuple[str, ...], dict[str, str]]:
    """Return the ids by their numbers, for each cluster's options."""
    found: dict[tuple[str, ...], dict[str, str]] = {}
    for each in ids:
        number, _, cluster = each.partition(";")
        found.setdefault((f"--clusters={cluster}",) if cluster else (), {})[number] = each
    return found


def _call(argv: Sequence[str], script: str = "") -> str:
    # A job inherits these variables, and must see the GPUs that Slurm gives it. A user's filters would hide jobs.
    env = {name: value for name, value in os.environ.items() if name not in VISIBILITY}
    env = {name: value for name, value in env.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        done = subprocess.run(
            argv, input=script, capture_output=True, text=True, env=env, timeout=CALL_SECONDS, start_new_session=True
        )
    except subprocess.TimeoutExpired:
        raise InfrastructureError(f"{argv[0]} gave no answer in {CALL_SECONDS} s.") from None
    if done.returncode:
        raise InfrastructureError(" ".join(done.stderr.split()) or f"{argv[0]} exited with code {done.returncode}")
    return done.stdout
