"""What fa-ci tells the runner: workflow commands, step outputs and the step summary."""

import io
import os
import re
import secrets
import stat
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import TextIO

SUMMARY_BYTES = 1 << 20  # a larger summary is dropped, and the step still passes
_MESSAGE_CHARACTERS = 4000
# The runner skips what precedes `::` if it is blank, and honours the old form anywhere in a line.
_COMMAND = re.compile(r"(?:\A|[\r\n])[^\w\r\n]*::|##\[")


def on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


class Guard(io.TextIOBase):
    """A stream on which nothing can pass for a workflow command, except through `issue`."""

    encoding = "utf-8"

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._partial = ""
        self._lock = threading.RLock()

    def write(self, text: str) -> int:
        """Hold back an unfinished line, which could become a command."""
        with self._lock:
            lines, newline, self._partial = (self._partial + text).rpartition("\n")
            self._pass_on(lines + newline)
        return len(text)

    def issue(self, line: str) -> None:
        with self._lock:
            self.end_line()
            self._stream.write(f"{line}\n")
            self._stream.flush()

    def end_line(self) -> None:
        if self._partial:
            self.write("\n")

    def fileno(self) -> int:
        return self._stream.fileno()

    def _pass_on(self, lines: str) -> None:
        if _COMMAND.search(lines):
            token = secrets.token_hex(16)
            lines = f"::stop-commands::{token}\n{lines}::{token}::\n"
        self._stream.write(lines)
        self._stream.flush()


def guard_output() -> list[Guard]:
    """Put a guard on standard output and standard error.

    Output that goes to a file never reaches the runner, and stays as it is.
    """
    guards = []
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if not stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
            guards.append(Guard(stream))
            setattr(sys, name, guards[-1])
    return guards


def issue(name: str, message: str = "", *, stream: TextIO | None = None, **properties: object) -> None:
    def escaped(text: object, also: str = "") -> str:
        return re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", str(text))

    listed = ",".join(f"{key}={escaped(value, ':,')}" for key, value in properties.items() if value)
    if isinstance(guard := stream or sys.stdout, Guard):
        head = f"{name} {listed}" if listed else name
        guard.issue(f"::{head}::{escaped(message[:_MESSAGE_CHARACTERS])}")


def outputs(values: Mapping[str, str]) -> str:
    """Write the values in the form of `GITHUB_OUTPUT`."""
    end = secrets.token_hex(16)
    return "".join(
        f"{name}<<{end}\n{value}\n{end}\n" if re.search("[\r\n]", value) else f"{name}={value}\n"
        for name, value in values.items()
    )


def file_of(variable: str) -> Path | None:
    return Path(os.environ[variable]) if os.environ.get(variable) else None


def append(file: Path, text: str) -> None:
    with file.open("a", encoding="utf-8", errors="replace") as stream:
        stream.write(text)
