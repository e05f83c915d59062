"""Who uses what in the cache. A lease is a shared lock on a stamp, so it ends however its holder does.

The stamps also tell fa-ci's own entries from anything else in the folder, and when each was last used.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from fa_ci.store import other_machines

FOLDER = ".stamps"

_held: dict[Path, int] = {}


@dataclass(frozen=True)
class Stamp:
    root: Path
    kind: str
    key: str

    @property
    def file(self) -> Path:
        return self.root / FOLDER / f"{self.kind}@{quote(self.key, safe='')}"

    @property
    def entry(self) -> Path:
        return self.root / self.kind / self.key

    def hold(self) -> None:
        """Take a lease until `release`, or the end of this process."""
        if self.file not in _held:
            other_machines.announce(self.file)
        while self.file not in _held:
            descriptor = os.open(self.file, os.O_RDWR | os.O_CREAT, 0o666)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            # Its entry can have been removed while this waited.
            if not os.fstat(descriptor).st_nlink or _held.setdefault(self.file, descriptor) != descriptor:
                os.close(descriptor)
        os.utime(_held[self.file])

    def release(self) -> None:
        os.close(_held.pop(self.file))

    def is_held_by_others(self) -> bool:
        """Say whether another process has a lease too. This one must have one."""
        descriptor = _held[self.file]
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        return other_machines.is_held_elsewhere(self.file)

    @contextmanager
    def alone(self) -> Iterator[bool]:
        """Say whether nobody holds it. If so, nobody can until the block ends."""
        descriptor, is_free = None, False
        try:
            with suppress(BlockingIOError, FileNotFoundError, PermissionError):
                descriptor = os.open(self.file, os.O_RDWR)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_free = os.fstat(descriptor).st_nlink > 0 and not other_machines.is_held_elsewhere(self.file)
            yield is_free
        finally:
            if descriptor is not None:
                os.close(descriptor)


def stamps(root: Path) -> list[Stamp]:
    names = sorted(file.name.partition("@") for file in (root / FOLDER).glob("*@*"))
    return [Stamp(root, kind, unquote(key)) for kind, _, key in names]
