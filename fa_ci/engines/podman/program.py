"""Calls of the `podman` program, and its errors as fa-ci's own."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from fa_ci.errors import InfrastructureError
from fa_ci.execution import failures, retrying
from fa_ci.execution.commands import Command, run_logged
from fa_ci.execution.host_session import HostSession
from fa_ci.execution.log import Log

PODMAN = ("podman", "--log-level=error")  # its warnings would mix with a command's output
CALL_SECONDS = 600


def require() -> None:
    if not shutil.which("podman"):
        raise InfrastructureError("podman is not on PATH. Install it, or choose another --engine.")


def attempt(*arguments: str, seconds: float = CALL_SECONDS) -> "subprocess.CompletedProcess[str]":
    require()
    try:
        # In a session of its own, so that Ctrl-C does not cut a clean-up short.
        return subprocess.run(
            [*PODMAN, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=seconds,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise InfrastructureError(f"`podman {arguments[0]}` gave no answer in {seconds:g} s.") from None


def ask(action: str, *arguments: str) -> Any:
    done = attempt(*arguments, "--format=json")
    if done.returncode:
        raise refusal(action, done.stderr)
    return json.loads(done.stdout)


def follow(action: str, log: Log, *arguments: str) -> None:
    """Log a build, a pull or a push, and start it again after a fault of the network. It ends when fa-ci does."""
    with HostSession() as session:
        command = Command([*PODMAN, *arguments], Path("/"))
        outcome = retrying.retry(lambda: run_logged(session, command, log), failures.is_transient, log)
    if outcome.code:
        raise refusal(action, outcome.tail)


def refusal(action: str, output: str) -> InfrastructureError:
    cause = output.rpartition("Error: ")[2].strip() or "it said nothing"
    return InfrastructureError(f"Podman could not {action}: {cause[-500:]}")
