"""What has changed in a package's source since a commit, uncommitted edits included."""

import os
from dataclasses import dataclass
from pathlib import Path

from fa_ci.errors import UsageError
from fa_ci.sources import git, trees
from fa_ci.sources.packages import Tree


@dataclass(frozen=True)
class Changes:
    base: str  # a commit
    # By path from the source's folder: what each Python file held then. None for other files, and for new ones.
    files: dict[str, bytes | None]


def since(tree: Tree, ref: str) -> Changes:
    """If `ref` has moved on since this branch left it, what came later there does not count."""
    if tree.commit is None:
        raise UsageError("--changed needs the package's source to be in git, with a commit. Pass --source DIR.")
    asked = next(filter(None, (commit_of(tree.root, name) for name in (ref, f"origin/{ref}"))), None)
    if asked is None:
        raise UsageError(f"--changed: the source has no commit, branch or tag '{ref}'. In a shallow clone, fetch it.")
    return _against(tree, git.ask(tree.root, "merge-base", asked, tree.commit) or asked, looks_outside=True)


def uncommitted(tree: Tree) -> Changes | None:
    return _against(tree, tree.commit, looks_outside=False) if tree.commit and tree.edited else None


def has_edited(folder: Path, base: str, file: Path) -> bool:
    """Say whether a file that the base has is now different."""
    return bool(git.ask(folder, "diff", "--name-only", "--diff-filter=M", base, "--", f":(literal){file.resolve()}"))


def commit_of(folder: Path, ref: str) -> str | None:
    return git.ask(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")


def _against(tree: Tree, base: str, *, looks_outside: bool) -> Changes:
    top = tree.root.resolve().joinpath(*[".."] * len(tree.inner.parts)).resolve()
    listed = git.ask(top, "diff", "--name-only", "--no-renames", "--ignore-submodules=untracked", "-z", base, "--")
    if listed is None:
        raise UsageError(f"git cannot compare {tree.root} with {base[:12]}. In a partial clone, fetch that commit.")
    untracked = set(map(Path, (git.ask(top, "ls-files", "-z", "--others", "--exclude-standard") or "").split("\0")))
    own = trees.source_files(top) if looks_outside and tree.inner.parts else [tree.inner / each for each in tree.files]
    paths = [*map(Path, filter(None, listed.split("\0"))), *(each for each in own if each in untracked)]
    return Changes(
        base,
        {
            os.path.relpath(path, tree.inner): _contents(top, base, path) if path.suffix == ".py" else None
            for path in paths
            if looks_outside or path.is_relative_to(tree.inner)
        },
    )


def _contents(top: Path, commit: str, path: Path) -> bytes | None:
    text = git.ask(top, "cat-file", "blob", f"{commit}:{path.as_posix()}")
    return None if text is None else os.fsencode(text)
