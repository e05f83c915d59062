"""Requirements whose text stays the same while what they stand for changes."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement

from fa_ci.errors import InfrastructureError
from fa_ci.execution.log import Log
from fa_ci.records.result import Result
from fa_ci.sources import git, trees
from fa_ci.store.cache import Cache


def resolve(wanted: Sequence[str], cache: Cache, log: Log, result: Result | None = None) -> list[str]:
    """Add to each requirement what it stands for now: a branch's commit, or a digest of a local file or folder.

    With a `result`, a branch that cannot be fetched is taken as the cache has it, and the result says so.
    """
    return [f"{text} {state}" if (state := _state(text, cache, log, result)) else text for text in wanted]


def _state(text: str, cache: Cache, log: Log, result: Result | None) -> str | None:
    url = Requirement(text).url or ""
    parts = urlsplit(url.removeprefix("git+"))
    if url.startswith("git+"):
        path, _, ref = parts.path.rpartition("@") if "@" in parts.path else (parts.path, "", "HEAD")
        address = unquote(path) if parts.scheme == "file" else parts._replace(path=path, fragment="").geturl()
        return ref if git.FULL_ID.fullmatch(ref) else _commit(git.Repository(address, cache, log), ref, text, result)
    if parts.scheme != "file":
        return None
    local = Path(unquote(parts.path))
    if not local.is_dir():
        return trees.fingerprint(local.parent, [Path(local.name)])
    # pip builds in the folder, and what it leaves there is no change.
    files = [path for path in trees.source_files(local) if not re.search(r"^build/|\.egg-info/", str(path))]
    return trees.fingerprint(local, files)


def _commit(repository: git.Repository, ref: str, text: str, result: Result | None) -> str:
    try:
        return repository.resolve(ref)
    except InfrastructureError:
        commit = repository.as_last_fetched(ref)
        if commit is None or result is None:
            raise
        result.leave_out("commit-from-cache", name=Requirement(text).name, commit=commit[:12])
        return commit


def is_unpinned(text: str) -> bool:
    """Say whether only an index could tell that it has moved."""
    wanted = Requirement(text)
    return not wanted.url and not any(
        each.operator in ("==", "===") and "*" not in each.version for each in wanted.specifier
    )
