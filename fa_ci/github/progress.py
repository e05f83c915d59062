"""Progress in a workflow's log: each stage's whole output, folded into a group."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fa_ci.github import commands
from fa_ci.reports.progress import Progress

_ECHOED_CHARACTERS = 8 << 20  # of one stage; its log file has the rest


class GroupedProgress(Progress):
    def __init__(self, *, stderr: bool = False) -> None:
        super().__init__(verbose=True, stderr=stderr)
        self._stream = sys.stderr if stderr else sys.stdout
        self._room = _ECHOED_CHARACTERS

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._room = _ECHOED_CHARACTERS
        commands.issue("group", name, stream=self._stream)
        try:
            with super().stage(name):
                yield
        finally:
            commands.issue("endgroup", stream=self._stream)

    def _echo(self, text: str) -> None:
        if self._room > 0:
            self._room -= len(text)
            super()._echo(text if self._room > 0 else "\nThe rest is in the stage's log file.\n")
