"""Leases and locks between machines that share a cache. On many clusters' file systems, `flock` stays on one node.

Each process lists what it holds in a file of its own, and touches that file while it lives.
"""

import atexit
import functools
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

FOLDER = "machines"
SECONDS_OF_SILENCE = 300.0  # after which a process counts as dead. It allows for NFS's caches, and for clocks
_SECONDS_BETWEEN_SIGNS = 20.0
_POLL_SECONDS = 1.0


def _this_machine() -> str:
    return quote(socket.gethostname(), safe="")


@functools.cache
def _own_list(stamps: Path, machine: str) -> Path:
    file = stamps / FOLDER / f"{machine}+{os.getpid()}"
    file.parent.mkdir(exist_ok=True)
    file.write_text("")
    atexit.register(file.unlink, missing_ok=True)

    def keep_touching() -> None:
        with suppress(OSError):  # the cache has been removed
            while True:
                time.sleep(_SECONDS_BETWEEN_SIGNS)
                os.utime(file)

    threading.Thread(target=keep_touching, daemon=True).start()
    return file


def announce(stamp: Path) -> None:
    file = _own_list(stamp.parent, _this_machine())
    file.parent.mkdir(exist_ok=True)
    with file.open("a", encoding="utf-8") as lines:
        lines.write(f"{stamp.name}\n")


def is_held_elsewhere(stamp: Path) -> bool:
    for file in (stamp.parent / FOLDER).glob("*+*"):
        with suppress(OSError):  # its process has ended meanwhile
            if not _is_alive(file):
                file.unlink()
            elif _is_elsewhere(file.name) and stamp.name in file.read_text(encoding="utf-8").split():
                return True
    return False


@contextmanager
def locked(stamp: Path) -> Iterator[None]:
    """Keep other machines out. Within this one, the caller must hold an ordinary lock."""
    link = stamp.parent / FOLDER / f"{stamp.name.replace('+', '%2B')}.lock"
    own = _own_list(stamp.parent, _this_machine()).name
    while True:
        try:
            link.symlink_to(own)  # which is atomic on every file system
            break
        except FileExistsError:
            with suppress(FileNotFoundError):
                holder = os.readlink(link)
                if _is_elsewhere(holder) and _is_alive(link.with_name(holder)):
                    time.sleep(_POLL_SECONDS)
                else:
                    link.unlink()
    try:
        yield
    finally:
        link.unlink(missing_ok=True)


def _is_elsewhere(name: str) -> bool:
    return name.rpartition("+")[0] != _this_machine()


def _is_alive(file: Path) -> bool:
    with suppress(FileNotFoundError):
        return time.time() - file.stat().st_mtime < SECONDS_OF_SILENCE
    return False
