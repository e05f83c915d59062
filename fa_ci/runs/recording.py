"""Keeps a result on disk while its stages run, so that no way of ending leaves a green or a missing one."""

import math
import os
import re
import tempfile
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import IO, TypeVar

from fa_ci.analysis import diagnose
from fa_ci.analysis.verdict import EXIT_CODES, judge
from fa_ci.config.timeouts import Timeouts
from fa_ci.errors import FULL_DISK, FaCiError, InfrastructureError, Interrupted, Late, PackageError, Skip, describe
from fa_ci.execution import deadlines, disks
from fa_ci.execution.log import Log
from fa_ci.records.result import Result, Stage, StageName
from fa_ci.records.secrets import Redactor
from fa_ci.reports.progress import Progress
from fa_ci.store.cache import Cache
from fa_ci.store.result_folder import ResultFolder

T = TypeVar("T")

_TAIL_LINES = 25
_CHECKPOINT_SECONDS = 1.0
_RESERVED_BYTES = 16 << 20
_SEARCHED_BYTES = 4 << 20  # a parallel build goes on for a while after its error


class Recording:
    def __init__(
        self,
        result: Result,
        asked: Sequence[StageName],
        folder: ResultFolder,
        progress: Progress,
        redact: Redactor,
        timeouts: Timeouts | None = None,
        seconds: float | None = None,
    ) -> None:
        self.result, self.asked = result, asked
        self.folder = folder
        self.exit_code = EXIT_CODES["error"]
        self._progress = progress
        self._redact = redact
        self.stopped_by: FaCiError | Interrupted | None = None  # anything but a fault of the package
        self.is_late = False  # a stage missed its deadline, and its commands can still be running
        self._timeouts = timeouts or Timeouts()
        self._start = time.monotonic()
        self._ends_at = self._start + (seconds or math.inf)
        result.started = datetime.now(timezone.utc).isoformat(timespec="seconds")
        result.verdict, result.reason = "error", "the run did not finish"
        result.package, result.repeat = redact(result.package), redact(result.repeat)
        folder.begin(result)
        self._reserve = _reserve(folder.path)

    def stage(self, name: StageName, work: Callable[[Log], tuple[T, str]]) -> T | None:
        """Record work that returns what it made and a summary. Return the first, if the stage passed."""
        made = None
        stage = Stage(name, "error", reason="the stage did not finish")
        self.result.stages.append(stage)
        self.folder.save(self._masked())
        log = Log(self.folder.log(name), self._redact, self._progress.echo)
        start = time.monotonic()
        own_limit, left = getattr(self._timeouts, name), max(self._ends_at - start, 1)
        try:
            with self._progress.stage(name), self._checkpoints(), deadlines.within(min(own_limit, left)):
                made, stage.reason = work(log)
                stage.status = "passed"
        except Skip as skip:
            stage.reason, stage.status = str(skip), "skipped"
        except Late as late:
            advice = f"raise `timeouts.{name}`" if own_limit <= left else "set a `budget`, or raise `timeout_minutes`"
            stage.reason, self.is_late = f"{late}. Look for what hangs, or {advice}", True
            if name == "image":
                self.stopped_by = InfrastructureError(stage.reason)
            else:
                stage.status = "failed"
        except PackageError as error:
            if disks.explain(log.tail):
                stage.reason, self.stopped_by = FULL_DISK, InfrastructureError(FULL_DISK)
            else:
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
        with suppress(OSError):
            log.close()
        self._progress.stage_ended(stage)
        return made if stage.status == "passed" else None

    @contextmanager
    def to_the_end(self, names: Sequence[StageName]) -> Iterator[None]:
        """Finish the result, also if an error between two stages ends the block. Those that did not run are skipped."""
        self._progress.heading(self.result)
        try:
            yield
        except Interrupted as interrupt:
            self.stopped_by = self.stopped_by or interrupt
        except (FaCiError, OSError) as error:
            self.stopped_by = self.stopped_by or describe(error)
        reason = self._why_no_more_ran()
        for name in set(names) - {stage.name for stage in self.result.stages}:
            self.skip(name, reason)
        # Under a budget, tests can go first. The verdict names what failed first, since the rest may follow from it.
        self.result.verdict, self.result.reason = judge(self.result.stages, self.asked)
        self.result.stages.sort(key=lambda stage: names.index(stage.name))
        self._finish()

    def _why_no_more_ran(self) -> str:
        stages = self.result.stages
        if stages and stages[-1].status in ("failed", "error"):
            return f"{stages[-1].name} did not pass"
        return "the run had stopped" if self.stopped_by else "not asked for"

    @contextmanager
    def _checkpoints(self) -> Iterator[None]:
        """Save what has finished, for SIGKILL's sake, in at most a twentieth of the time."""
        result, ended = self.result, threading.Event()

        def progress() -> object:
            return sum(case.status != "not-run" for case in result.tests), len(result.kernels), len(result.benchmarks)

        def keep_saving() -> None:
            saved, pause = progress(), _CHECKPOINT_SECONDS
            while not ended.wait(pause):
                start = time.monotonic()
                if (now := progress()) != saved:
                    with suppress(OSError, RuntimeError):  # the disk is full, or the result changed meanwhile
                        self.folder.save(self._masked())
                        saved = now
                pause = max(_CHECKPOINT_SECONDS, 20 * (time.monotonic() - start))

        thread = threading.Thread(target=keep_saving, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def skip(self, name: StageName, reason: str) -> None:
        self.result.stages.append(Stage(name, "skipped", reason=reason))

    def _masked(self) -> Result:
        for omission in self.result.omissions:
            self._redact.within(omission)
        return self.result

    def _finish(self) -> None:
        result = self.result
        for finding in result.findings:
            finding.repeat = self._redact(finding.repeat) or result.repeat
        result.seconds = round(time.monotonic() - self._start, 2)
        if self.stopped_by and result.verdict != "error":
            result.verdict, result.reason = "error", self._redact(str(self.stopped_by))
        self.exit_code = self.stopped_by.exit_code if self.stopped_by else EXIT_CODES[result.verdict]
        self._reserve.close()
        self.folder.finish(self._masked())


def _reserve(folder: Path) -> IO[bytes]:
    """Reserve room for the last result on a disk that fills up. The file has no name, so it cannot be left behind."""
    file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    with suppress(OSError):
        os.posix_fallocate(file.fileno(), 0, _RESERVED_BYTES)
    return file


def results_folder(out: Path | None, cache: Cache, result: Result) -> ResultFolder:
    """Return `out`, or else a new folder in the cache. The user's checkout is never written to unasked."""
    name = re.sub(r"[^\w.-]+", "-", f"{time.strftime('%Y%m%d-%H%M%S')}-{result.platform}-{result.package}", flags=re.A)
    return ResultFolder.at(out or cache.shared("results", f"{name[:80]}-{uuid.uuid4().hex[:8]}"))
