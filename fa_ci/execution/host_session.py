"""Commands on this machine, in the caller's environment less what would redirect Python or pip."""

import codecs
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fa_ci.execution.commands import Command, Outcome
from fa_ci.records import cgroups, variables

_REAPER = Path(__file__).with_name("process_reaper.py")
_NOT_INHERITED = {
    *("PYTHONHOME", "VIRTUAL_ENV", "TRITON_INTERPRET", "PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_CURRENT_TEST"),
    "PYTHONOPTIMIZE",  # it would switch the package's assertions off
    *("FA_CI_PYTEST_CALL", variables.HIDDEN_VARIABLE, variables.TEST_VARIABLE, variables.GPU_LOGS_VARIABLE),
    variables.ADAPTER_VARIABLE,
    *("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON", "PIP_REQUIRE_VIRTUALENV"),
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"),  # set when fa-ci runs in a git hook
    # Through these, a package would speak to GitHub in the workflow's name.
    *("GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY", "FA_CI_RUNNERS_TOKEN"),
    *("ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_URL"),
    *(variables.EVENTS_VARIABLE, variables.EMULATION_VARIABLE, variables.SUITE_VARIABLE, variables.WORKER_VARIABLE),
}


def inherited() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}


class HostSession:
    def __init__(self, variables: Mapping[str, str] = {}) -> None:
        """Open a session whose `variables` win over a command's own."""
        self._variables = dict(variables)
        self._lifelines: set[BinaryIO] = set()
        self._lock = threading.Lock()
        self._closed = False

    def __enter__(self) -> "HostSession":
        return self

    def __exit__(self, *_: object) -> None:
        """End all commands, also those that other threads are waiting for."""
        with self._lock:
            self._closed = True
            for lifeline in self._lifelines:
                lifeline.close()

    def run(self, command: Command, output: Callable[[str], None]) -> Outcome:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        kills = cgroups.oom_kills()
        with self._start(command) as process:
            assert process.stdout
            while chunk := os.read(process.stdout.fileno(), 1 << 16):
                output(decoder.decode(chunk))
            output(decoder.decode(b"", final=True))
            code = process.wait()
        return Outcome(code, out_of_memory=bool(code) and cgroups.oom_kills() > kills)

    def interact(self, command: Command) -> int:
        # Ctrl-C is meant for the shell. A handler, unlike SIG_IGN, is not inherited.
        previous = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            code = subprocess.call(command.argv, cwd=command.cwd, env=inherited() | dict(command.env) | self._variables)
        finally:
            signal.signal(signal.SIGINT, previous)
        return 128 - code if code < 0 else code

    @contextmanager
    def _start(self, command: Command) -> Iterator["subprocess.Popen[bytes]"]:
        reading, writing = os.pipe()
        with open(reading, "rb"), open(writing, "wb") as lifeline:
            with self._lock:
                self._lifelines.add(lifeline)
                if self._closed:
                    lifeline.close()
            with subprocess.Popen(
                [sys.executable, "-I", "-S", str(_REAPER), str(reading), *command.argv],
                cwd=command.cwd,
                env=inherited() | {"PWD": str(command.cwd)} | dict(command.env) | self._variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[reading],
                start_new_session=True,
            ) as process:
                try:
                    yield process
                finally:
                    with self._lock:
                        self._lifelines.discard(lifeline)
                        lifeline.close()
                    process.wait()
