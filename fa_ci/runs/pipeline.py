"""A run as a chain of named steps. `run`, `check`, `conform` and `sanitize` differ only in their steps."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

from fa_ci.execution.log import Log
from fa_ci.records.result import Result, StageName
from fa_ci.reports.progress import Progress
from fa_ci.runs.recording import Recording
from fa_ci.store.cache import Cache


@dataclass(frozen=True, kw_only=True)
class Frame:
    """What every step is given."""

    result: Result
    progress: Progress
    cache: Cache
    resources: ExitStack  # closed when the run ends
    log: Log  # the current step's
    results: Path | None = None  # the folder


Given = TypeVar("Given", bound=Frame)
Made = TypeVar("Made", bound=Frame)


@dataclass(frozen=True)
class Pipeline(Generic[Given]):
    """Each step returns a summary, or raises. Once `state` is None, the later steps do not run."""

    recording: Recording
    state: Given | None

    def set_up(self, name: StageName, step: Callable[[Given], tuple[Made, str]]) -> "Pipeline[Made]":
        """Run a step that makes what the next one is given."""
        state, made = self.state, None
        if state and name in self.recording.asked:
            made = self.recording.stage(name, lambda log: step(self._with(state, log)))
        return Pipeline(self.recording, made)

    def check(self, name: StageName, step: Callable[[Given], str]) -> "Pipeline[Given]":
        """Run a step that judges the package. A failure of the package's does not stop the next one."""
        state, recording = self.state, self.recording
        if state and name in recording.asked:
            recording.stage(name, lambda log: (None, step(self._with(state, log))))
        elif state:
            recording.skip(name, "not asked for")
        return Pipeline(recording, None if recording.stopped_by or recording.is_late else state)

    def _with(self, state: Given, log: Log) -> Given:
        return replace(state, log=log, results=self.recording.folder.path)
