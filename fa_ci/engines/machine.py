"""What this machine has: its processor and its memory."""

import math
import os
import platform
import re
from contextlib import suppress
from pathlib import Path

# In cgroups v2 and v1.
_LIMITS = ("memory.max", "memory.limit_in_bytes")
_EVENTS = ("memory.events", "memory.oom_control")


def cpu_name() -> str:
    with suppress(OSError):
        if named := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return named[1].strip()
    return platform.machine()


def jobs(bytes_per_job: float, limit: int | None = None) -> int:
    """How many compilers fit into the memory and onto the cores. `limit` is a container's."""
    return max(1, min(len(os.sched_getaffinity(0)), int(min(memory(), limit or math.inf) // bytes_per_job)))


def memory(root: Path = Path("/")) -> int:
    """What is available, or the tightest limit of this process's cgroups."""
    limits = [_figure(group / name, r"^(\d+)$") for group in _cgroups(root) for name in _LIMITS]
    available = (_figure(root / "proc/meminfo", r"^MemAvailable: +(\d+)") or 0) << 10
    return min(filter(None, [available, *limits]), default=0)


def oom_kills() -> int:
    """How many processes the kernel has killed for lack of memory: in this cgroup if it says, else anywhere."""
    files = [*(group / name for group in _cgroups(Path("/"))[:1] for name in _EVENTS), Path("/proc/vmstat")]
    return next((count for file in files if (count := _figure(file, r"^oom_kill (\d+)")) is not None), 0)


def _cgroups(root: Path) -> list[Path]:
    """Those that account for memory, innermost first."""
    with suppress(OSError):
        text = (root / "proc/self/cgroup").read_text()
        for pattern, mount in ((r"^\d+:memory:/(.*)", "sys/fs/cgroup/memory"), (r"^0::/(.*)", "sys/fs/cgroup")):
            if found := re.search(pattern, text, re.MULTILINE):
                groups = (root / mount / each for each in (Path(found[1]), *Path(found[1]).parents))
                return [group for group in groups if group.is_dir()]
    return []


def _figure(file: Path, pattern: str) -> int | None:
    with suppress(OSError):
        if found := re.search(pattern, file.read_text(), re.MULTILINE):
            return int(found[1])
    return None
