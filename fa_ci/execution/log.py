"""A stage's log: written as it arrives, with secrets masked and only the end kept in memory."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fa_ci.records.secrets import Redactor

TAIL_CHARACTERS = 64_000
_LONGEST_LINE = 1 << 16


class Log:
    def __init__(self, path: Path | None, redact: Redactor, echo: Callable[[str], None] | None = None) -> None:
        self.redact = redact
        self.tail = ""
        self._file = path.open("a", encoding="utf-8", errors="replace") if path else None
        self._echo = echo
        self._partial = ""
        self._lock = threading.Lock()

    def write(self, text: str) -> None:
        """Hold back an unfinished line, since a secret can be split between two chunks."""
        lines, newline, self._partial = (self._partial + text).rpartition("\n")
        self._keep(lines + newline)
        if len(self._partial) > _LONGEST_LINE:
            masked = self.redact(self._partial)
            self._keep(masked[:-4096])
            self._partial = masked[-4096:]

    def line(self, text: str) -> None:
        self.flush()
        self._keep(text + "\n")

    @contextmanager
    def apart(self, title: str) -> Iterator["Log"]:
        """Yield a log for one of several threads. It joins this one in one piece."""
        with tempfile.NamedTemporaryFile("r", encoding="utf-8") as spool:
            part = Log(Path(spool.name), self.redact)
            try:
                yield part
            finally:
                part.close()
                with self._lock, suppress(ValueError):  # after an interrupt, this log is closed already
                    self.line(f"--- {title}")
                    while text := spool.read(1 << 16):
                        self.write(text)

    def end(self, size: int) -> str:
        """Return the last `size` bytes, or what is in memory if the file cannot be read."""
        with suppress(OSError), open(self._file.name if self._file else "", "rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
            return file.read().decode(errors="replace")
        return self.tail

    def flush(self) -> None:
        if self._partial:
            self.write("\n")

    def close(self) -> None:
        try:
            self.flush()
        finally:
            if self._file:
                self._file.close()

    def _keep(self, text: str) -> None:
        if not text:
            return
        text = self.redact(text)
        self.tail = (self.tail + text)[-TAIL_CHARACTERS:]
        if self._file:
            self._file.write(text)
            self._file.flush()
        if self._echo:
            self._echo(text)
