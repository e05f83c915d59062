"""What Linux says about the memory of this process and of those that it starts."""

import re
from contextlib import suppress
from pathlib import Path

_EVENTS = ("memory.events", "memory.oom_control")  # in cgroups v2 and v1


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
