"""Git repositories, mirrored in the cache and checked out by commit. Git always runs on the host."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from fa_ci.errors import InfrastructureError, UsageError
from fa_ci.execution import failures, retrying
from fa_ci.execution.commands import Command, run_logged
from fa_ci.execution.host_session import HostSession, inherited
from fa_ci.execution.log import Log
from fa_ci.store.cache import Cache, digest

FULL_ID = re.compile(r"[0-9a-f]{40}")
_QUIET = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}


def ask(folder: Path, *arguments: str, stdin: str = "") -> str | None:
    """Return what a quick, local git command prints, or None if it fails."""
    try:
        command = ["git", "-C", str(folder), *arguments]
        done = subprocess.run(command, input=os.fsencode(stdin), capture_output=True, env=inherited() | _QUIET)
    except FileNotFoundError:
        return None
    return os.fsdecode(done.stdout).rstrip("\n") if done.returncode == 0 else None


def require_usable(folder: Path) -> None:
    """Refuse a checkout that git cannot read. Taking it for a plain folder would copy the files that it ignores."""
    checkout = next((each for each in (folder.resolve(), *folder.resolve().parents) if (each / ".git").exists()), None)
    if checkout is None:
        return
    _require_git(f"read the checkout {checkout}")
    command = ["git", "-C", str(folder), "rev-parse", "--git-dir"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", env=inherited() | _QUIET)
    if done.returncode and "not a git repository (or any" not in done.stderr:
        raise InfrastructureError(f"git refuses the checkout {checkout}: {' '.join(done.stderr.split())}")


def _require_git(purpose: str) -> None:
    if shutil.which("git") is None:
        raise InfrastructureError(f"git is not installed, and fa-ci needs it to {purpose}. Install git.")


def tags_of(folder: Path, commit: str) -> list[str | None]:
    """Return what a build that takes its version from git would find."""
    nearest = [ask(folder, "describe", "--abbrev=40", "--long", *kind, commit) for kind in ([], ["--tags"])]
    return [*nearest, ask(folder, "tag", "--points-at", commit)]


def run(folder: Path, log: Log, *arguments: str, failure: str | None) -> bool:
    """Run git, and say whether it succeeded.

    `failure` starts the message of the error. With None, failing is no error.
    """
    with HostSession() as session:
        command = Command(["git", *arguments], folder, _QUIET)
        outcome = retrying.retry(lambda: run_logged(session, command, log), failures.is_transient, log)
    if outcome.code and failure:
        lines = outcome.tail.strip().splitlines() or [outcome.ending]
        cause = next((line for line in lines if line.startswith(("fatal", "error"))), lines[-1])
        raise InfrastructureError(f"{failure}: {cause}")
    return outcome.code == 0


class Repository:
    """A remote repository through its mirror, or a local one as it is."""

    def __init__(self, url: str, cache: Cache, log: Log) -> None:
        self.url = url
        self._cache = cache
        self._log = log
        self._local = url.startswith("/")
        self.folder = Path(url) if self._local else cache.root / "git" / digest(url)

    def resolve(self, ref: str) -> str:
        """Return the full id of `ref`. A full id that is already here needs no network."""
        _require_git(f"look up '{ref}'")
        if self._local and ask(self.folder, "rev-parse", "--git-dir") is None:
            raise UsageError(f"{self.url} is no git repository, so '{ref}' cannot be looked up in it.")
        commit = self._look_up(ref) if self._local or FULL_ID.fullmatch(ref) else None
        if commit is None:  # a workflow's checkout has the other branches only as the remote's
            commit = self._look_up(f"origin/{ref}") if self._local else self._fetch(ref)
        if commit is None:
            raise UsageError(f"{self._log.redact(self.url)} has no commit, branch or tag '{ref}'.")
        return commit

    def as_last_fetched(self, ref: str) -> str | None:
        return self._look_up(f"refs/asked/{digest(ref)}") or self._look_up(ref)

    def check_out(self, commit: str, destination: Path, *, submodules: bool) -> None:
        failure = f"cannot check out {commit[:12]} of {self.url}"
        destination.parent.mkdir(parents=True, exist_ok=True)
        clone = ("clone", "--quiet", "--no-checkout", str(self.folder), str(destination))
        run(destination.parent, self._log, *clone, failure=failure)
        run(destination, self._log, "checkout", "--quiet", "--detach", commit, failure=failure)
        if submodules:  # their URLs can be relative to the origin's, which is not written down: it can hold a token
            allow = ["-c", "protocol.file.allow=always"] if self.url.startswith(("/", "file:")) else []
            run(destination, self._log, "remote", "remove", "origin", failure=failure)
            update = ("-c", f"remote.origin.url={self.url}", "submodule", "update", "--init", "--recursive")
            run(destination, self._log, *allow, *update, failure=failure)

    def _look_up(self, ref: str) -> str | None:
        if not self._local and not self._cache.has("git", self.folder.name):
            return None
        return ask(self.folder, "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")

    def _fetch(self, ref: str) -> str | None:
        failure = f"cannot fetch {self.url}"
        self._cache.ensure(
            "git", self.folder.name, lambda at: run(at, self._log, "init", "-q", "--bare", failure=failure)
        )

        def fetch(*refspecs: str, failure: str | None = None) -> None:
            run(self.folder, self._log, "fetch", "--quiet", "--prune", self.url, *refspecs, failure=failure)

        with self._cache.lock("git", self.folder.name):
            for stale in self.folder.rglob("*.lock"):  # of a fetch that was killed
                stale.unlink()
            fetch("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", failure=failure)
            # A commit of a pull request is on no branch, and the remote's HEAD is not among its branches.
            if FULL_ID.fullmatch(ref) and self._look_up(ref):
                return ref
            if ref == "HEAD" or not self._look_up(ref):
                alias = f"refs/asked/{digest(ref)}"
                fetch(f"+{ref}:{alias}")
                return self._look_up(alias)
        return self._look_up(ref)
