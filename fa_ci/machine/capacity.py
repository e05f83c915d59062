"""What this machine has: its processor, its memory and its disk."""

import math
import os
import platform
import re
import shutil
from contextlib import suppress
from pathlib import Path

from fa_ci.errors import InfrastructureError
from fa_ci.execution import disks
from fa_ci.records import cgroups

_BYTES_PER_WORKER = 3 << 29


def cpu_name() -> str:
    with suppress(OSError):
        if named := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return named[1].strip()
    return platform.machine()


def workers(asked: int | None) -> int:
    """Return how many tests to run at once. A pool also watches what they really take."""
    return asked or jobs(_BYTES_PER_WORKER)


def jobs(bytes_per_job: float, limit: int | None = None) -> int:
    """Return how many compilers fit into the memory and onto the cores. `limit` is a container's."""
    return max(1, min(len(os.sched_getaffinity(0)), int(min(cgroups.memory(), limit or math.inf) // bytes_per_job)))


def check_disk(folder: Path) -> int:
    disks.watch(folder)
    free = shutil.disk_usage(folder).free
    if free < disks.LEAST_FREE:
        raise InfrastructureError(f"the disk is full: {folder} has {free >> 20} MiB free. Try `fa-ci prune`.")
    return free
