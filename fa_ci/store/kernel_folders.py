"""Moves the entries of Triton's cache to another folder, such as that of another machine."""

import json
import os
import shutil
import tempfile
from pathlib import Path

from fa_ci.errors import UsageError

NAME = "kernels"  # of the folder beside a build's result


def copy(source: Path, destination: Path) -> int:
    """Copy the entries that are not there yet, and return how many they were.

    An entry lists its files by their whole paths, and Triton compiles it again if one of them is missing.
    """
    destination.mkdir(parents=True, exist_ok=True)
    count = 0
    for listing in sorted(source.glob("*/__grp__*.json")):
        entry = destination / listing.parent.name
        if entry.exists():
            continue
        try:
            names = list(json.loads(listing.read_bytes())["child_paths"])
        except (ValueError, KeyError, TypeError):
            raise UsageError(f"{listing} is damaged. Build the kernels again.") from None
        with tempfile.TemporaryDirectory(dir=destination) as draft:
            shutil.copytree(listing.parent, Path(draft, "entry"))
            paths = {name: str(entry / os.path.basename(name)) for name in names}
            Path(draft, "entry", listing.name).write_text(json.dumps({"child_paths": paths}))
            if not entry.exists():
                Path(draft, "entry").rename(entry)
        count += 1
    return count
