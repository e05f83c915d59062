"""Fetches the results of the base, which an earlier run left as an artifact."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Collection
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from fa_ci.errors import UsageError
from fa_ci.github.api import Api
from fa_ci.planning.triggers import Trigger

MAX_BYTES = 2 << 30  # packed, and unpacked
_NEWEST = 500  # artifacts that are looked at


def find(api: Api, repository: str, name: str, trigger: Trigger, this_run: str | None) -> dict[str, Any] | None:
    """Find the artifact of the base commit, else the newest of the branch, else the newest of the default branch."""
    listed = islice(api.pages(f"/repos/{repository}/actions/artifacts", "artifacts", name=name), _NEWEST)
    usable = sorted((each for each in listed if _is_trusted(each, this_run)), key=lambda each: -each["id"])

    def newest(key: str, value: str | None) -> dict[str, Any] | None:
        return next((each for each in usable if value and each["workflow_run"].get(key) == value), None)

    found = newest("head_sha", trigger.base_commit) or newest("head_branch", trigger.branch)
    if found or not usable:
        return found
    return newest("head_branch", api.call("GET", f"/repos/{repository}").get("default_branch"))


def _is_trusted(artifact: dict[str, Any], this_run: str | None) -> bool:
    """Say whether an earlier run of this very repository made it.

    A fork's run can upload under any name, and call its branch anything.
    """
    run = artifact.get("workflow_run") or {}
    is_ours = run.get("repository_id") is not None and run.get("head_repository_id") == run["repository_id"]
    return is_ours and not artifact.get("expired") and str(run.get("id")) != this_run


def unpack(api: Api, repository: str, artifact: dict[str, Any], names: Collection[str], folder: Path) -> None:
    """Unpack only the files of these names, and never outside `folder`."""
    with tempfile.TemporaryFile() as packed:
        for chunk in api.download(f"/repos/{repository}/actions/artifacts/{artifact['id']}/zip"):
            if packed.write(chunk) and packed.tell() > MAX_BYTES:
                raise UsageError(f"the artifact is larger than {MAX_BYTES:,} bytes.")
        try:
            with zipfile.ZipFile(packed) as archive:
                members = [each for each in archive.infolist() if PurePosixPath(each.filename).name in names]
                if sum(each.file_size for each in members) > MAX_BYTES:
                    raise UsageError(f"the artifact unpacks to more than {MAX_BYTES:,} bytes.")
                for member in members:
                    archive.extract(member, folder)  # it drops `..` and leading slashes
        except (zipfile.BadZipFile, zlib.error) as error:
            shutil.rmtree(folder, ignore_errors=True)
            raise UsageError(f"the artifact is damaged: {error}.") from None
