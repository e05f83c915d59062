"""Notices what has been done to a cached environment since it was built, by a test or in a shell."""

import json
import os
import shutil
from pathlib import Path

_FILE = ".manifest"
_FOLDER = "folder"


def write(entry: Path) -> None:
    (entry / _FILE).write_text(json.dumps(_listing(entry)))


def is_as_built(entry: Path) -> bool:
    return (entry / _FILE).exists() and json.loads((entry / _FILE).read_text()) == _listing(entry)


def restore(entry: Path) -> bool:
    """Remove the files that were added. Say whether that was all: one that was changed or removed is beyond repair."""
    if not (entry / _FILE).exists():
        return False
    built, found = json.loads((entry / _FILE).read_text()), _listing(entry)
    if any(found.get(path) != state for path, state in built.items()):
        return False
    for path in sorted(found.keys() - built.keys(), reverse=True):  # a folder's contents before the folder
        if found[path] == _FOLDER:
            shutil.rmtree(entry / path)
        else:
            (entry / path).unlink()
    return True


def _listing(entry: Path) -> dict[str, str]:
    """Describe every file by its size and time. Python's own bytecode may come and go."""
    found = {}
    waiting = [each.path for each in os.scandir(entry) if each.is_dir() and not each.name.startswith("__pycache__")]
    start = len(str(entry)) + 1
    while waiting:
        for each in os.scandir(waiting.pop()):
            if each.name in ("__pycache__", ".git"):
                continue
            if each.is_dir(follow_symlinks=False):
                found[each.path[start:]] = _FOLDER
                waiting.append(each.path)
            else:
                state = each.stat(follow_symlinks=False)
                found[each.path[start:]] = f"{state.st_size} {state.st_mtime_ns}"
    return found
