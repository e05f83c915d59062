"""A package's source as a folder on this machine, wherever it comes from."""

import shutil
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fa_ci.config.packages import Source
from fa_ci.errors import PackageError, UsageError
from fa_ci.execution import failures
from fa_ci.execution.commands import Outcome
from fa_ci.execution.log import Log
from fa_ci.sources import git, trees
from fa_ci.store.cache import Cache, digest


@dataclass(frozen=True)
class Tree:
    """Never written to: it can be the user's own checkout."""

    root: Path
    files: list[Path]
    key: str
    commit: str | None = None
    edited: bool = False
    wheel: Path | None = None  # where the tree is an unpacked wheel

    def copy_to(self, destination: Path, *, history: bool) -> None:
        trees.copy(self.root, self.files, destination)
        if history:
            trees.copy_history(self.root, destination)


def from_folder_or_git(source: Source, cache: Cache, log: Log) -> Tree:
    folder = source.local
    if folder is None:
        return _revision(str(source.git), source.ref or "HEAD", Path(), source.submodules, cache, log)
    if not folder.is_dir():
        raise UsageError(f"the package's source, {folder}, is no folder. Correct `source` or --source.")
    if source.ref:
        top = Path(git.ask(folder, "rev-parse", "--show-toplevel") or folder)
        submodules = source.submodules or (top / ".gitmodules").exists()
        return _revision(str(top), source.ref, folder.resolve().relative_to(top.resolve()), submodules, cache, log)
    files = trees.source_files(folder)
    commit = git.ask(folder, "rev-parse", "--verify", "--quiet", "HEAD") if git.ask(folder, "ls-files") else None
    edited = bool(commit and git.ask(folder, "status", "--porcelain", "--untracked-files=no", "."))
    if commit and not edited:
        untracked = git.ask(folder, "ls-files", "-z", "--others", "--exclude-standard") or ""
        edited = not set(files).isdisjoint(map(Path, untracked.split("\0")))
    return Tree(
        root=folder, files=files, key=digest(trees.fingerprint(folder, files), commit), commit=commit, edited=edited
    )


def _revision(url: str, ref: str, inner: Path, submodules: bool, cache: Cache, log: Log) -> Tree:
    repository = git.Repository(url, cache, log)
    commit = repository.resolve(ref)
    key = digest(commit, submodules)
    entry = cache.ensure("sources", key, lambda at: repository.check_out(commit, at / "src", submodules=submodules))
    root = entry / "src" / inner
    if not root.is_dir():
        raise UsageError(f"{inner} does not exist at {ref}.")
    return Tree(root, trees.source_files(root), digest(key, inner), commit)


def download_release(
    requirement: str, folder: Path, scratch: Path, pip: Callable[[list[str]], Outcome], *, source_only: bool
) -> None:
    """Unpack a release into `folder`. `pip` must run beside torch, because it runs a source release's `setup.py`."""
    into = scratch / "release"
    download = ["download", "--no-deps", "--dest", str(into), requirement]
    if source_only:
        download += ["--no-binary", requirement.partition("==")[0]]
    outcome = pip([*download, "--no-build-isolation"])
    if outcome.code and "BackendUnavailable" in outcome.tail:
        outcome = pip(download)
    if outcome.code:
        blame = UsageError if "No matching distribution" in outcome.tail else PackageError
        raise failures.explain(f"download {requirement}", outcome, blame)
    archive = Path(shutil.copy(next(into.iterdir()), folder))
    if archive.suffix in (".whl", ".zip"):
        shutil.unpack_archive(archive, folder / "src", "zip")
        return
    with tarfile.open(archive) as tar:
        inside = (
            member for member in tar if not Path(member.name).is_absolute() and ".." not in Path(member.name).parts
        )
        members = [member for member in inside if member.isfile() or member.isdir()]
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(folder / "src", members)
    archive.unlink()


def from_release(folder: Path) -> Tree:
    wheel = next(folder.glob("*.whl"), None)
    root = folder / "src" if wheel else next((folder / "src").iterdir())
    files = sorted(path.relative_to(root) for path in root.rglob("*") if path.is_file())
    return Tree(root, files, folder.name, wheel=wheel)
