"""A stage's log: written as it arrives, with secrets masked and only the end kept in memory."""

import os
import re
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

TAIL_CHARACTERS = 64_000
_LONGEST_LINE = 1 << 16
_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|(API|ACCESS|PRIVATE)_?KEY|PAT)($|_)", re.I)
_USER_INFO = re.compile(r"://([^/\s@]+)@")
_SHORTEST_SECRET = 8  # masking `1` or `true` would only garble the log


class Redactor:
    """Masks the credentials in URLs, and the values of variables whose names say that they are secret."""

    def __init__(self, *settings: Mapping[str, str]) -> None:
        self._secrets: set[str] = set()
        for each in (os.environ, *settings):
            for name, value in each.items():
                self._learn(name, value)

    def _learn(self, name: str, value: str) -> None:
        found = [info.partition(":")[2] or info for info in _USER_INFO.findall(value)]
        found += map(unquote, list(found))
        if _SECRET_NAME.search(name):
            found += value.splitlines()
        self._secrets |= {secret for secret in found if len(secret) >= _SHORTEST_SECRET}

    def __call__(self, text: str) -> str:
        text = text.encode(errors="replace").decode()  # JSON can carry half a surrogate pair; no file can
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return _USER_INFO.sub(lambda match: match[0] if match[1] == "git" else "://***@", text)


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
