"""What the terminal shows while a run goes on."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.status import Status
from rich.text import Text

from fa_ci.records.result import BROKEN, Case, Result, Stage
from fa_ci.reports import wording
from fa_ci.reports.phrases import span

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
        self._first_counts: dict[str, tuple[float, int]] = {}  # by suite: when, and how many were done
        self.ends_at: float | None = None  # of the budget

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

    def update(self, text: str, seconds_left: float | None = None) -> None:
        line = f"{self._stage:<8} {wording.first_line(text, 100)}"
        if self.ends_at and (seconds_left is None or time.time() + seconds_left > self.ends_at):
            line += f", at most {span(self.ends_at - time.time())} left"
        elif seconds_left is not None:
            line += f", about {span(seconds_left)} left"
        if self._status:
            self._status.update(Text(line))
        elif time.monotonic() - self._last_line >= _LOG_SECONDS:
            self._last_line = time.monotonic()
            self.console.print(f"  {line}")

    def count(self, suite: str, done: int, total: int, latest: Case) -> None:
        if latest.status in BROKEN and self._failures < _NAMED_FAILURES:
            self._failures += 1
            self.console.print(Text(f"  {self._stage:<8} {latest.status}: {wording.first_line(latest.id)}", "red"))
        first_at, first_done = self._first_counts.setdefault(suite, (time.monotonic(), done))
        seconds = (
            (time.monotonic() - first_at) * (total - done) / (done - first_done) if done > first_done + 4 else None
        )
        self.update(f"{suite}: {done:,} of {total:,}", seconds)

    def stage_ended(self, stage: Stage) -> None:
        status = (f"{stage.status:<8}", STYLES[stage.status])
        detail = f"{stage.seconds:6.1f} s  {wording.first_line(stage.reason)}"
        self.console.print(Text.assemble(f"  {stage.name:<8} ", status, detail))

    def _echo(self, text: str) -> None:
        self.console.print(wording.printable(text), end="")
