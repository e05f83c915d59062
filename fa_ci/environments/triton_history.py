"""What lies between two Tritons: the releases that pip can install, or the commits that `git bisect` picks."""

import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from packaging.version import Version

from fa_ci.analysis.bisect import Finding
from fa_ci.errors import InfrastructureError, UsageError
from fa_ci.execution.commands import Command, run_logged
from fa_ci.execution.host_session import HostSession
from fa_ci.execution.log import Log
from fa_ci.sources import git

# For when no index answers.
KNOWN_RELEASES = (
    "3.0.0",
    "3.1.0",
    "3.2.0",
    "3.3.0",
    "3.3.1",
    "3.4.0",
    "3.5.0",
    "3.5.1",
    "3.6.0",
    "3.7.0",
    "3.7.1",
    "3.8.0",
    "3.9.0",
)


def releases(good: str, bad: str) -> list[str]:
    """List the releases from `good` to `bad`, both included, in whichever direction that is."""
    low, high = sorted(map(Version, (good, bad)))
    between = sorted((each for each in _published() or KNOWN_RELEASES if low < Version(each) < high), key=Version)
    return [good, *(between if Version(good) == low else reversed(between)), bad]


def newest() -> str:
    if not (published := _published()):
        raise InfrastructureError("pip's index lists no Triton, so the newest is unknown. Check the network.")
    return max(published, key=Version)


def _published() -> set[str]:
    ask = [sys.executable, "-m", "pip", "index", "versions", "triton", "--retries", "1", "--timeout", "15"]
    listed = re.search(
        r"^Available versions: (.*)", subprocess.run(ask, capture_output=True, text=True).stdout, re.MULTILINE
    )
    return set(listed[1].split(", ") if listed else ())


def first_bad_commit(
    repository: git.Repository, good: str, bad: str, judge: Callable[[str], Finding], scratch: Path, log: Log
) -> list[str]:
    """Return the first bad commit, or several where commits that cannot be built hide which it is.

    It bisects in a clone, with no checkout.
    """
    clone = scratch / "bisect"
    shared = ("clone", "--quiet", "--shared", "--no-checkout", str(repository.folder), str(clone))
    git.run(scratch, log, *shared, failure=f"cannot clone {repository.url}")
    if git.ask(clone, "merge-base", "--is-ancestor", bad, good) is not None:
        raise UsageError("--bad is older than --good. Swap them: bisecting looks for the commit that broke something.")
    step = ["start", "--no-checkout", bad, good]
    with HostSession() as session:
        while True:
            outcome = run_logged(session, Command(["git", "bisect", *step], clone, {"LC_ALL": "C"}), log)
            if found := re.search(r"^([0-9a-f]{40}) is the first '?bad'? commit", outcome.tail, re.MULTILINE):
                return [found[1]]
            if "could be any of" in outcome.tail:
                return re.findall(r"^[0-9a-f]{40}$", outcome.tail, re.MULTILINE)
            if base := re.search(r"The merge base ([0-9a-f]{40}) is '?bad", outcome.tail):
                raise UsageError(f"{base[1][:12]}, where the two ends part, is bad already. Choose a --good before it.")
            commit = git.ask(clone, "rev-parse", "--verify", "BISECT_HEAD")
            if outcome.code or commit is None:
                raise InfrastructureError(f"git bisect failed: {outcome.tail.strip()}")
            step = [judge(commit), commit]
