"""Requirements whose text stays the same while what they stand for changes."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement

from fa_ci.execution.log import Log
from fa_ci.sources import git, trees
from fa_ci.store.cache import Cache


def resolve(wanted: Sequence[str], cache: Cache, log: Log) -> list[str]:
    """Add to each requirement what it stands for now: a branch's commit, or a digest of a local file or folder."""
    return [f"{text} {state}" if (state := _state(text, cache, log)) else text for text in wanted]


def _state(text: str, cache: Cache, log: Log) -> str | None:
    url = Requirement(text).url or ""
    parts = urlsplit(url.removeprefix("git+"))
    if url.startswith("git+"):
        path, _, ref = parts.path.rpartition("@") if "@" in parts.path else (parts.path, "", "HEAD")
        address = unquote(path) if parts.scheme == "file" else parts._replace(path=path, fragment="").geturl()
        return ref if git.FULL_ID.fullmatch(ref) else git.Repository(address, cache, log).resolve(ref)
    if parts.scheme != "file":
        return None
    local = Path(unquote(parts.path))
    if not local.is_dir():
        return trees.fingerprint(local.parent, [Path(local.name)])
    # pip builds in the folder, and what it leaves there is no change.
    files = [path for path in trees.source_files(local) if not re.search(r"^build/|\.egg-info/", str(path))]
    return trees.fingerprint(local, files)


def unpinned(wanted: Sequence[str]) -> list[str]:
    """Return those that only an index could tell to have moved."""
    requirements = [Requirement(text) for text in wanted]
    return [
        each.name
        for each in requirements
        if not each.url
        and not any(limit.operator in ("==", "===") and "*" not in limit.version for limit in each.specifier)
    ]
