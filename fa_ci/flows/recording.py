"""Keeps a result on disk while its stages run, so that no way of ending leaves a green or a missing one."""

import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timezone

from fa_ci.analysis import diagnose
from fa_ci.analysis.verdict import EXIT_CODES, judge
from fa_ci.engines.log import Log, Redactor
from fa_ci.errors import FaCiError, Interrupted, PackageError, describe
from fa_ci.records.result import Result, Stage, StageName
from fa_ci.reports.folder import ResultFolder
from fa_ci.reports.progress import Progress
from fa_ci.stages.context import Skip

_TAIL_LINES = 25
_SEARCHED_BYTES = 4 << 20  # a parallel build goes on for a while after its error


class Recording:
    def __init__(self, result: Result, folder: ResultFolder, progress: Progress, redact: Redactor) -> None:
        self.result = result
        self.folder = folder
        self.exit_code = EXIT_CODES["error"]
        self._progress = progress
        self._redact = redact
        self.stopped_by: FaCiError | Interrupted | None = None
        self._start = time.monotonic()
        result.started = datetime.now(timezone.utc).isoformat(timespec="seconds")
        result.verdict, result.reason = "error", "the run did not finish"
        folder.begin(result)

    @property
    def is_stopped(self) -> bool:
        """By anything but a fault of the package."""
        return self.stopped_by is not None

    def stage(self, name: StageName, work: Callable[[Log], str]) -> Stage:
        stage = Stage(name, "error", reason="the stage did not finish")
        self.result.stages.append(stage)
        self.folder.save(self.result)
        log = Log(self.folder.log(name), self._redact, self._progress.echo)
        start = time.monotonic()
        try:
            with self._progress.stage(name):
                stage.reason, stage.status = work(log), "passed"
        except Skip as skip:
            stage.reason, stage.status = str(skip), "skipped"
        except PackageError as error:
            stage.reason, stage.status = str(error), "failed"
        except (FaCiError, Interrupted) as error:
            stage.reason, self.stopped_by = str(error), error
        except Exception as error:
            self.stopped_by = describe(error)
            stage.reason = str(self.stopped_by)
            with suppress(OSError):
                log.line(traceback.format_exc())
        stage.seconds, stage.reason = round(time.monotonic() - start, 2), self._redact(stage.reason)
        if stage.status in ("failed", "error"):
            stage.log_tail = "\n".join(line[:500] for line in log.tail.splitlines()[-_TAIL_LINES:])
            stage.advice = diagnose.advice(f"{log.end(_SEARCHED_BYTES)}\n{stage.reason}")
        with suppress(OSError):
            log.line(f"{stage.status}: {stage.reason}")
            log.close()
        self._progress.stage_ended(stage)
        return stage

    def skip(self, name: StageName, reason: str) -> None:
        self.result.stages.append(Stage(name, "skipped", reason=reason))

    def stop(self, error: FaCiError | Interrupted) -> None:
        """For what happens outside a stage."""
        self.stopped_by = self.stopped_by or error

    def finish(self, asked: Sequence[StageName]) -> None:
        result = self.result
        result.seconds = round(time.monotonic() - self._start, 2)
        result.verdict, result.reason = judge(result.stages, asked)
        if self.stopped_by and result.verdict != "error":
            result.verdict, result.reason = "error", self._redact(str(self.stopped_by))
        self.exit_code = self.stopped_by.exit_code if self.stopped_by else EXIT_CODES[result.verdict]
        self.folder.finish(result)
