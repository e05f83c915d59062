"""A package's source as a folder on this machine, wherever it comes from."""

import shutil
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fa_ci.config.packages import Source
from fa_ci.errors import InfrastructureError, PackageError, UsageError
from fa_ci.execution import failures
from fa_ci.execution.commands import Outcome
from fa_ci.execution.log import Log
from fa_ci.sources import git, trees
from fa_ci.store.cache import Cache, digest


class SourceChangedError(InfrastructureError):
    """What was copied may not be what was hashed."""


@dataclass(frozen=True, kw_only=True)
class Tree:
    """Never written to: it can be the user's own checkout."""

    root: Path
    files: list[Path]
    contents: str  # a digest of the files
    key: str  # also covers what a build can learn from git
    commit: str | None = None
    edited: bool = False
    inner: Path = Path()  # the way from the top of its repository to `root`
    stamps: list[int | None] | None = None  # of the files when they were hashed, if anybody can change them
    wheel: Path | None = None  # where the tree is an unpacked wheel

    def copy_to(self, destination: Path) -> None:
        """Copy the files, and make sure that they are still those that were hashed."""
        try:
            trees.copy(self.root, self.files, destination)
        finally:
            if self.stamps is not None and trees.stamps(self.root, self.files) != self.stamps:
                raise SourceChangedError(
                    f"{self.root} keeps changing while fa-ci copies it. Try again when it is still."
                )

    def copy_with_history(self, checkout: Path) -> Path:
        """Make a checkout of its repository that holds only this tree, and return the tree's folder in it."""
        self.copy_to(checkout / self.inner)
        trees.copy_history(self.root.resolve().joinpath(*[".."] * len(self.inner.parts)).resolve(), checkout)
        if self.inner.parts:
            trees.hide_all_but(self.inner, checkout)
        return checkout / self.inner


def from_folder_or_git(source: Source, cache: Cache, log: Log) -> Tree:
    folder = source.local
    if folder is None:
        return _revision(str(source.git), source.ref or "HEAD", Path(), source.submodules, cache, log)
    if not folder.is_dir():
        raise UsageError(f"the package's source, {folder}, is no folder. Correct `source` or --source.")
    git.require_usable(folder)
    inner = Path(git.ask(folder, "rev-parse", "--show-prefix") or "")
    if source.ref:
        top = Path(git.ask(folder, "rev-parse", "--show-toplevel") or folder)
        return _revision(str(top), source.ref, inner, source.submodules or (top / ".gitmodules").exists(), cache, log)
    files = trees.source_files(folder)
    stamps = trees.stamps(folder, files)
    contents = trees.fingerprint(folder, files)
    commit = git.ask(folder, "rev-parse", "--verify", "--quiet", "HEAD") if git.ask(folder, "ls-files") else None
    if commit is None:
        return Tree(root=folder, files=files, contents=contents, key=digest(contents), stamps=stamps)
    untracked = (git.ask(folder, "ls-files", "-z", "--others", "--exclude-standard") or "").split("\0")
    has_edits = bool(git.ask(folder, "status", "--porcelain", "--untracked-files=no", "."))
    return Tree(
        root=folder,
        files=files,
        contents=contents,
        key=digest(contents, commit, inner, git.tags_of(folder, commit)),
        commit=commit,
        edited=has_edits or not set(files).isdisjoint(map(Path, untracked)),
        inner=inner,
        stamps=stamps,
    )


def _revision(url: str, ref: str, inner: Path, submodules: bool, cache: Cache, log: Log) -> Tree:
    repository = git.Repository(url, cache, log)
    commit = repository.resolve(ref)
    key = digest(commit, submodules, git.tags_of(repository.folder, commit))
    entry = cache.ensure("sources", key, lambda at: repository.check_out(commit, at / "src", submodules=submodules))
    root = entry / "src" / inner
    if not root.is_dir():
        raise UsageError(f"{inner} does not exist at {ref}.")
    contents = digest(commit, submodules, inner)
    return Tree(
        root=root, files=trees.source_files(root), contents=contents, key=digest(key, inner), commit=commit, inner=inner
    )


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
    return Tree(root=root, files=files, contents=folder.name, key=folder.name, wheel=wheel)
