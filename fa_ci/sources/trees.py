"""Copies of a source folder: what git would commit, uncommitted edits included."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from fa_ci.sources import git
from fa_ci.store import merged_folder, result_folder
from fa_ci.store.cache import CACHE_TAG, cache_root

_NEVER = {".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox"}


def source_files(root: Path) -> list[Path]:
    """Return the relative paths of files and symbolic links, in a stable order. A tracked file is always among them."""
    foreign: dict[Path, bool] = {Path(): False}

    def is_foreign(folder: Path) -> bool:
        if folder not in foreign:
            foreign[folder] = is_foreign(folder.parent) or _is_foreign(root / folder)
        return foreign[folder]

    tracked = set() if _is_ignored(root) else set(_listed(root, "--cached"))
    others = _listed(root, "--others", "--exclude-standard") if _is_in_git(root) else _walk(root)
    return sorted(tracked | {path for path in others if not is_foreign(path.parent) and not _is_a_result(root / path)})


def _is_in_git(root: Path) -> bool:
    return git.ask(root, "rev-parse", "--is-inside-work-tree") == "true" and not _is_ignored(root)


def _listed(root: Path, *kind: str) -> Iterator[Path]:
    for path in map(Path, filter(None, (git.ask(root, "ls-files", "-z", *kind) or "").split("\0"))):
        if (root / path).is_symlink() or (root / path).is_file():
            yield path
        elif (root / path / ".git").exists():  # a submodule, or another repository inside this one
            git.require_usable(root / path)
            yield from (path / inner for inner in source_files(root / path))


def _is_ignored(root: Path) -> bool:
    """Say whether git ignores the whole folder.

    It does so with fa-ci's own kernels, when fa-ci is in a `.venv` inside a checkout.
    """
    return git.ask(root, "rev-parse", "--show-prefix") != "" and git.ask(root, "check-ignore", "-q", ".") is not None


def _walk(root: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(root):
        links = [name for name in folders if Path(parent, name).is_symlink()]
        folders[:] = [name for name in folders if not _is_foreign(Path(parent, name))]
        for path in (Path(parent, name) for name in files + links):
            if path.name != ".git" and (path.is_symlink() or path.is_file()):
                yield path.relative_to(root)


def _is_foreign(folder: Path) -> bool:
    """Say whether the folder is a cache, a virtual environment or the merged results of earlier runs."""
    marked = any((folder / name).exists() for name in ("pyvenv.cfg", CACHE_TAG, merged_folder.MARK))
    return folder.name in _NEVER or marked or folder.resolve() == cache_root()


def _is_a_result(file: Path) -> bool:
    """Say whether a run or a report wrote it. Whatever else is in its folder is the user's."""
    if re.sub(r"^\.(.*)\.\d+$", r"\1", file.name) not in result_folder.NAMES:  # also a draft of one
        return False
    is_of_a_run = all((file.parent / name).exists() for name in (result_folder.RESULT, "report.html"))
    return is_of_a_run or (file.parent / merged_folder.RUNS / merged_folder.MARK).exists()


def stamps(root: Path, files: list[Path]) -> list[int | None]:
    """Return when each file last changed, which no tool can set back."""
    return [(root / path).stat().st_ctime_ns if (root / path).exists() else None for path in files]


def fingerprint(root: Path, files: list[Path]) -> str:
    total = hashlib.sha256()
    for path in files:
        file = root / path
        total.update(os.fsencode(path) + b"\0")
        if file.is_symlink():
            total.update(os.fsencode(os.readlink(file)))
        if file.is_file():
            total.update(b"%d %d\0" % (file.stat().st_mode & 0o100, file.stat().st_size))
            with file.open("rb") as stream:
                while chunk := stream.read(1 << 20):
                    total.update(chunk)
        elif _leaves(root, file) and file.is_dir() and not root.resolve().is_relative_to(file.resolve()):
            total.update(fingerprint(file, source_files(file)).encode())
    return total.hexdigest()[:16]


def _leaves(root: Path, link: Path) -> bool:
    return link.is_symlink() and link.exists() and not link.resolve().is_relative_to(root.resolve())


def copy(root: Path, files: list[Path], destination: Path) -> None:
    """Copy the files. Links stay inside the copy, so that nothing can be written to the user's files through one."""
    destination.mkdir(parents=True, exist_ok=True)
    for path in files:
        source, target = root / path, destination / path
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink() and not _leaves(root, source):
            target.symlink_to(os.path.relpath(os.path.realpath(source), source.parent.resolve()))
        elif source.is_file():
            shutil.copy2(source, target)
        elif not root.resolve().is_relative_to(source.resolve()):
            copy(source, source_files(source), target)


def copy_history(root: Path, destination: Path) -> None:
    """Give a copy the commits of its original, for builds that take their version from git.

    A clone, because the original's `.git/config` can hold a token.
    """
    if not (root / ".git").exists() or git.ask(root, "rev-parse", "--verify", "--quiet", "HEAD") is None:
        return
    clone = destination / ".git-clone"
    if git.ask(root, "clone", "--quiet", "--no-checkout", "--no-hardlinks", ".", str(clone)) is None:
        return
    (clone / ".git").rename(destination / ".git")
    clone.rmdir()
    git.ask(destination, "reset", "--quiet")
    for line in (git.ask(root, "ls-files", "-z", "--stage") or "").split("\0"):
        if line.startswith("160000") and (destination / (path := line.partition("\t")[2])).is_dir():
            copy_history(root / path, destination / path)


def hide_all_but(inner: Path, checkout: Path) -> None:
    """Tell git that the rest of the repository is absent on purpose, so that the copy does not count as edited."""
    outside = git.ask(checkout, "ls-files", "-z", "--", ".", f":(exclude,literal){inner}") or ""
    git.ask(checkout, "update-index", "--skip-worktree", "-z", "--stdin", stdin=outside)


def duplicate(tree: Path, destination: Path) -> None:
    """Copy one of fa-ci's own trees. Git's objects never change, so they are shared."""

    def copy_file(source: str, target: str) -> None:
        if "/.git/" in source and "/objects/" in source:
            os.link(source, target)
        else:
            shutil.copy2(source, target)

    shutil.copytree(tree, destination, symlinks=True, copy_function=copy_file)
