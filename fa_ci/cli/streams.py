"""Keeps a console that is closed, or that lacks some characters, from ending a run."""

import errno
import io
import os
import sys
from typing import Any


class _Tolerant(io.FileIO):
    """Drops what nobody reads any more. The results still go to their folder."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            return len(data)


def make_tolerant() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)  # None if it was closed from the start
        raw = _Tolerant(stream.fileno(), "w", closefd=False) if stream else _Tolerant(os.devnull, "w")
        encoding = stream.encoding if stream else "utf-8"
        setattr(sys, name, io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=True))
