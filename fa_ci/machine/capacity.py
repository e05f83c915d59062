"""What this machine has: its processor, its memory and its disk."""

import math
import os
import platform
import re
import shutil
from contextlib import suppress
from pathlib import Path

from fa_ci.errors import InfrastructureError
from fa_ci.execution import cgroups, disks

# In cgroups v2 and v1.
_LIMITS = ("memory.max", "memory.limit_in_bytes")


def cpu_name() -> str:
    with suppress(OSError):
        if named := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return named[1].strip()
    return platform.machine()


def jobs(bytes_per_job: float, limit: int | None = None) -> int:
    """Return how many compilers fit into the memory and onto the cores. `limit` is a container's."""
    return max(1, min(len(os.sched_getaffinity(0)), int(min(memory(), limit or math.inf) // bytes_per_job)))


def memory(root: Path = Path("/")) -> int:
    """Return what is available, or the tightest limit of this process's cgroups."""
    limits = [cgroups.figure(group / name, r"^(\d+)$") for group in cgroups.groups(root) for name in _LIMITS]
    available = (cgroups.figure(root / "proc/meminfo", r"^MemAvailable: +(\d+)") or 0) << 10
    return min(filter(None, [available, *limits]), default=0)


def check_disk(folder: Path) -> int:
    disks.watch(folder)
    free = shutil.disk_usage(folder).free
    if free < disks.LEAST_FREE:
        raise InfrastructureError(f"the disk is full: {folder} has {free >> 20} MiB free. Try `fa-ci prune`.")
    return free
