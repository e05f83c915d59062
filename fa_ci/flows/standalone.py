"""The frame of commands that need no configuration: the caller's folder, and the caller's Python."""

import os
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from fa_ci.config.platforms import Platform, TritonPin
from fa_ci.config.timeouts import Timeouts
from fa_ci.engines import pip_settings, worker_source
from fa_ci.engines.base import Base
from fa_ci.engines.cache import Cache
from fa_ci.engines.gpus import Gpu, showing_only
from fa_ci.engines.host import HostEngine
from fa_ci.engines.log import Log, Redactor
from fa_ci.engines.processes import HostSession
from fa_ci.errors import Interrupted
from fa_ci.flows.recording import Recording, results_folder
from fa_ci.records.result import Result, StageName
from fa_ci.reports.progress import Progress
from fa_ci.stages import readiness
from fa_ci.stages.launcher import Launcher, kernel_cache


class Standalone:
    def __init__(self, result: Result, out: Path | None, progress: Progress, *, asked: Sequence[StageName]) -> None:
        self.result = result
        self.progress = progress
        self._asked = asked
        self._cache = Cache()
        self._worker = worker_source.stage(self._cache)
        self._resources = ExitStack()
        redact = Redactor(pip_settings.read())
        result.package, result.repeat = redact(result.package), redact(result.repeat)
        self.recording = Recording(result, results_folder(out, self._cache, result), progress, redact)

    def __enter__(self) -> "Standalone":
        self.progress.heading(self.result)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self._resources.close()
        if isinstance(error, Interrupted):
            self.recording.stop(error)
        elif error:
            return False
        self.recording.finish(self._asked)
        return True

    def environment(
        self, pin: TritonPin | None, log: Log, *, python: str | None = None, gpu_vendor: str | None = None
    ) -> Base:
        platform = Platform(vendor="native", triton=pin) if pin else Platform(vendor="native")
        base = HostEngine(platform, self._cache, self._worker, python=python, gpu_vendor=gpu_vendor).prepare(log)
        measured, survey = self.result.environment, base.survey
        measured.python, measured.triton_commit = survey.python, base.triton_commit
        measured.torch, measured.numpy, measured.triton = (
            each.version if each else None for each in (survey.torch, survey.find("numpy"), survey.triton)
        )
        return base

    def take_gpu(self, here: Sequence[Gpu], log: Log) -> tuple[Gpu, ...]:
        return self._resources.enter_context(readiness.claim(here, 1, Timeouts().queue, log, self.progress))

    def launcher(self, base: Base, gpus: Sequence[Gpu] = ()) -> Launcher:
        self._cache.sweep()
        scratch = self._resources.enter_context(self._cache.scratch())
        session = self._resources.enter_context(HostSession(showing_only(gpus)))
        # A command can start the caller's Python by its path, so a pinned Triton has to be on PYTHONPATH.
        triton = Path(base.survey.triton.site) if base.survey.triton else None
        pinned = [triton] if triton and triton.is_relative_to(self._cache.root / "triton") else []
        variables = {
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            # The command runs in the caller's own folder, which is to stay as it is.
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTEST_ADDOPTS": shlex.join(["-o", f"cache_dir={scratch / 'pytest'}"]),
        }
        return Launcher(
            session, base.env, self._worker, scratch, kernel_cache(self._cache, base), Path.cwd(), variables, pinned
        )
