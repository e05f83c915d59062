"""Keeps a helper process for this one, and starts another when it has died. The two share one file in memory."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fa_ci.records.variables import LLVMLITE_VARIABLE, value_of
from fa_ci.worker.executors import building

SOURCES = Path(__file__).with_name("native")
_USUAL_BYTES = 32 << 20  # more than this is given back after the launch that needed it
_MOST_LIBRARIES = 2000  # each takes several of the mappings that a process may have


class HelperError(Exception):
    """The helper could not do what it was asked. That says nothing about the kernel."""


class OutOfTimeError(HelperError):
    pass


@functools.cache
def runtime() -> Path:
    return building.library_of(SOURCES)


class Helper:
    def __init__(self) -> None:
        self._file = ctypes.CDLL(None).memfd_create(b"fa-ci-launch", 1)  # not every build of Python has this
        self._output = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._memory: mmap.mmap | None = None
        self.loaded: set[str] = set()
        library = runtime()
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", Path(__file__).with_name("helper.py"), value_of(LLVMLITE_VARIABLE) or ""],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            pass_fds=[self._file],
        )
        self.call("load_runtime", str(library))

    def call(self, name: str, *arguments: Any) -> Any:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests
        assert answers
        try:
            pickle.dump((name, *arguments), requests)
            requests.flush()
            return pickle.load(answers)
        except (BrokenPipeError, EOFError):
            code = self._process.wait()
        if code == -signal.SIGVTALRM:
            raise OutOfTimeError
        self._output.seek(0)
        last_words = self._output.read().strip().rpartition("\n")[2]
        raise HelperError(last_words or (signal.Signals(-code).name if code < 0 else f"exit code {code}"))

    def memory(self, size: int) -> mmap.mmap:
        size = max(size, _USUAL_BYTES)
        if self._memory is None or len(self._memory) != size:
            os.ftruncate(self._file, size)
            self._memory = mmap.mmap(self._file, size)
        return self._memory

    def run(self, digest: str, library: bytes, entry: str, seconds: float) -> None:
        assert self._memory is not None
        if digest not in self.loaded:
            self.call("load", digest, library)
            self.loaded.add(digest)
        self.call("run", digest, entry, self._file, len(self._memory), seconds)

    def end(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._output.close()
        os.close(self._file)


_ONE_CALL_AT_A_TIME = threading.RLock()
_helpers: dict[int, Helper] = {}  # by process, since a fork must leave its parent's alone


@contextmanager
def helper() -> Iterator[Helper]:
    """After any exception, the helper may be in the middle of a call."""
    with _ONE_CALL_AT_A_TIME:
        own, is_usable = _helpers.pop(os.getpid(), None) or Helper(), False
        try:
            yield own
            own.memory(0)
            is_usable = len(own.loaded) < _MOST_LIBRARIES
        finally:
            if is_usable:
                _helpers[os.getpid()] = own
            else:
                own.end()


def compile_for_the_host(text: str) -> bytes:
    with helper() as own:
        answer = own.call("compile_module", text)
    if isinstance(answer, str):
        raise HelperError(" ".join(answer.split())[:300])
    return bytes(answer)
