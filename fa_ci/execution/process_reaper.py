"""Runs a command, and ends all that it started once it exits or fa-ci is gone.

    python process_reaper.py LIFELINE COMMAND...

LIFELINE is the reading end of a pipe that fa-ci holds open. It closes however fa-ci ends, SIGKILL
included. As a subreaper, this process inherits the command's orphans, so daemons do not escape.
It runs as a script, with the standard library alone.
"""

import contextlib
import ctypes
import os
import signal
import sys
import threading

PR_SET_CHILD_SUBREAPER = 36


def children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGKILL)


def main() -> None:
    lifeline = int(sys.argv[1])
    os.set_inheritable(lifeline, False)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        child = os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    except OSError as error:
        print(f"{sys.argv[2]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)

    def watch() -> None:
        os.read(lifeline, 1)
        kill(child)

    threading.Thread(target=watch, daemon=True).start()
    pid, status = os.wait()
    while pid != child:
        pid, status = os.wait()
    while orphans := children():
        for orphan in orphans:
            kill(orphan)
        os.wait()
    code = os.waitstatus_to_exitcode(status)
    os._exit(128 - code if code < 0 else code)


if __name__ == "__main__":
    main()
