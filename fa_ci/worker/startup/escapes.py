"""Names the processes of a command that use torch or Triton without the stand-in GPU, such as after `env -i`.

Such a process sees no GPU, and can skip its kernels without a word. Nothing of fa-ci's runs in it, so it has to be
watched from outside: `python -m fa_ci.worker.startup.escapes PID` runs beside the command whose process is PID.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import re
import shlex
import sys
import time
from pathlib import Path

from fa_ci.records.events import Unseen
from fa_ci.records.messages import emit
from fa_ci.worker import processes

POLL_SECONDS = 0.2  # importing torch takes longer
_MARK = b"/worker/startup/escapes.py"
_USES_A_GPU = re.compile(rb"/lib(torch_python|triton)\.so")


def mark_this_process() -> None:
    """Map this file into memory, as a mark that shows from outside. A fork keeps it, and another program loses it."""
    with open(__file__, "rb") as file:
        mark = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(mark))  # so that it outlasts Python's shutdown


def _escaped_command(pid: int) -> str | None:
    with contextlib.suppress(OSError):
        memory = Path(f"/proc/{pid}/maps").read_bytes()
        if _MARK not in memory and _USES_A_GPU.search(memory):
            words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")[:-1]
            return shlex.join([*map(os.path.basename, words[:1]), *words[1:]]).partition("\n")[0][:80]
    return None


def watch(root: int) -> None:
    named: set[str] = set()
    while os.path.exists(f"/proc/{root}"):
        for command in set(filter(None, map(_escaped_command, processes.family(root)))) - named:
            named.add(command)
            why = "it ran without the stand-in GPU, which `env -i` and Python's -I, -E and -S can take away"
            emit(Unseen(f"the process `{command}`", why))
        time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    watch(int(sys.argv[1]))
