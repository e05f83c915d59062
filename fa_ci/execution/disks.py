"""Looks for evidence that a disk is full. A command's own words are none: a test may only pretend."""

import errno
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

LEAST_FREE = 256 << 20
_WORDS = re.compile(r"[Nn]o space left on device|Disk quota exceeded")
_PROBE_BYTES = 1 << 20
_watched: set[Path] = set()


def watch(folder: Path) -> None:
    """Count this folder's disk among those that a run needs room on."""
    _watched.add(folder)


def explain(output: str) -> bool:
    """Say whether the output complains of a full disk, and one really is."""
    if not _WORDS.search(output):
        return False
    return any(map(_is_short_of_room, {*_watched, Path(tempfile.gettempdir())})) or _any_mount_is_full()


def _is_short_of_room(folder: Path) -> bool:
    """A tool that fails removes its temporary files, so the disk need not be full to the last byte any more."""
    try:
        usage = os.statvfs(folder)
        with tempfile.TemporaryFile(dir=folder) as file:  # only a write shows a quota
            os.posix_fallocate(file.fileno(), 0, _PROBE_BYTES)
    except OSError as error:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return usage.f_bavail * usage.f_frsize < LEAST_FREE


def _any_mount_is_full() -> bool:
    for line in Path("/proc/mounts").read_text(errors="replace").splitlines():
        _, place, kind, options, *_ = line.split()
        if options.startswith("rw") and kind in ("tmpfs", "ext4", "xfs", "btrfs", "zfs", "overlay"):
            with suppress(OSError):
                usage = os.statvfs(place.replace("\\040", " "))
                if usage.f_bavail < usage.f_blocks / 1000:
                    return True
    return False
