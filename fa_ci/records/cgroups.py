"""What Linux says about the memory of this process and of those that it starts."""

import re
from contextlib import suppress
from pathlib import Path

# In cgroups v2 and v1.
_EVENTS = ("memory.events", "memory.oom_control")
_LIMITS = ("memory.max", "memory.limit_in_bytes")


def memory(root: Path = Path("/")) -> int:
    """Return what is available, or the tightest limit of this process's cgroups."""
    limits = [figure(group / name, r"^(\d+)$") for group in groups(root) for name in _LIMITS]
    return min(filter(None, [_available(root), *limits]), default=0)


def free_memory(root: Path = Path("/")) -> int:
    """Return how much more this process can take. Cached files do not count as used."""
    rooms = [_available(root)]
    for group in groups(root):
        used = sum(figure(group / "memory.stat", rf"^{name} (\d+)") or 0 for name in ("(?:anon|total_rss)", "shmem"))
        rooms += [limit - used for name in _LIMITS if (limit := figure(group / name, r"^(\d+)$"))]
    return min(rooms)


def _available(root: Path) -> int:
    return (figure(root / "proc/meminfo", r"^MemAvailable: +(\d+)") or 0) << 10


def oom_kills() -> int:
    """Return how many processes the kernel has killed for lack of memory: in this cgroup if it says, else anywhere."""
    files = [*(group / name for group in groups(Path("/"))[:1] for name in _EVENTS), Path("/proc/vmstat")]
    return next((count for file in files if (count := figure(file, r"^oom_kill (\d+)")) is not None), 0)


def groups(root: Path) -> list[Path]:
    """Return the cgroups that account for this process's memory, innermost first."""
    with suppress(OSError):
        text = (root / "proc/self/cgroup").read_text()
        for pattern, mount in ((r"^\d+:memory:/(.*)", "sys/fs/cgroup/memory"), (r"^0::/(.*)", "sys/fs/cgroup")):
            if found := re.search(pattern, text, re.MULTILINE):
                groups = (root / mount / each for each in (Path(found[1]), *Path(found[1]).parents))
                return [group for group in groups if group.is_dir()]
    return []


def figure(file: Path, pattern: str) -> int | None:
    with suppress(OSError):
        if found := re.search(pattern, file.read_text(), re.MULTILINE):
            return int(found[1])
    return None
