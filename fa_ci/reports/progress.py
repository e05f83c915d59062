"""What the terminal shows while a run goes on."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.status import Status
from rich.text import Text

from fa_ci.records.result import BROKEN, Case, Result, Stage
from fa_ci.reports import wording

STYLES = {"passed": "green", "failed": "red", "error": "red", "skipped": "yellow"}
_LOG_SECONDS = 10  # between lines of progress where there is no terminal to redraw
_NAMED_FAILURES = 20


def make_console(*, stderr: bool = False) -> Console:
    """Make a console that never takes users' text for markup."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 200
    return console


class Progress:
    def __init__(self, *, verbose: bool = False, stderr: bool = False) -> None:
        self.console = make_console(stderr=stderr)
        self.echo = self._echo if verbose else None
        self._status: Status | None = None
        self._stage = ""
        self._last_line = 0.0
        self._failures = 0

    def heading(self, result: Result) -> None:
        self.console.print(Text(f"fa-ci: {wording.printable(wording.subject(result))}", "bold"))

    def note(self, text: str) -> None:
        if text:
            self.console.print(wording.printable(text))

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._stage, self._last_line = name, time.monotonic()
        if not self.console.is_terminal:
            yield
            return
        with self.console.status(Text(name)) as self._status:
            try:
                yield
            finally:
                self._status = None

    def update(self, text: str) -> None:
        line = f"{self._stage:<8} {wording.first_line(text, 100)}"
        if self._status:
            self._status.update(Text(line))
        elif time.monotonic() - self._last_line >= _LOG_SECONDS:
            self._last_line = time.monotonic()
            self.console.print(f"  {line}")

    def count(self, suite: str, done: int, total: int, latest: Case) -> None:
        if latest.status in BROKEN and self._failures < _NAMED_FAILURES:
            self._failures += 1
            self.console.print(Text(f"  {self._stage:<8} {latest.status}: {wording.first_line(latest.id)}", "red"))
        self.update(f"{suite}: {done:,} of {total:,}")

    def stage_ended(self, stage: Stage) -> None:
        status = (f"{stage.status:<8}", STYLES[stage.status])
        detail = f"{stage.seconds:6.1f} s  {wording.first_line(stage.reason)}"
        self.console.print(Text.assemble(f"  {stage.name:<8} ", status, detail))

    def _echo(self, text: str) -> None:
        self.console.print(wording.printable(text), end="")
