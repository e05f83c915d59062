"""What Linux says about a process and all that it has started."""

import contextlib
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Process:
    parent: int
    ticks: int  # of processor time, with that of its children that have ended
    bytes: int  # in memory


def described(pid: int) -> Process | None:
    with contextlib.suppress(OSError):  # it has ended
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return Process(int(fields[1]), sum(map(int, fields[11:15])), int(fields[21]) * os.sysconf("SC_PAGE_SIZE"))
    return None


def family(root: int) -> dict[int, Process]:
    """Return the process and its descendants, each before its children."""
    everyone = {pid: each for pid in map(int, filter(str.isdigit, os.listdir("/proc"))) if (each := described(pid))}
    children = defaultdict(list)
    for pid, each in everyone.items():
        children[each.parent].append(pid)
    members = [root] if root in everyone else []
    for member in members:
        members += children[member]
    return {pid: everyone[pid] for pid in members}
