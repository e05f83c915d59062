"""The frame of commands that need no configuration: the caller's folder, and the caller's Python."""

import os
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from fa_ci import engine_table
from fa_ci.config.platforms import Platform, TritonPin
from fa_ci.config.timeouts import Timeouts
from fa_ci.engines.base import Purpose, open_engine
from fa_ci.environments import pip_settings, worker_source
from fa_ci.environments.python_env import PlatformEnv
from fa_ci.errors import Interrupted
from fa_ci.execution.host_session import HostSession
from fa_ci.execution.log import Log
from fa_ci.machine.gpus import Gpu, showing_only
from fa_ci.records.result import FORMAT, Device, Result, StageName
from fa_ci.records.secrets import Redactor
from fa_ci.reports.progress import Progress
from fa_ci.runs import readiness
from fa_ci.runs.launcher import Launcher, executor_cache, kernel_cache
from fa_ci.runs.recording import Recording, results_folder
from fa_ci.store.cache import Cache


def blank_result(command: str, subject: str, device: Device, archs: list[str], repeat: str) -> Result:
    return Result(
        format=FORMAT,
        verdict="error",
        platform="native",
        package=subject,
        engine=engine_table.DEFAULT_WITHOUT_IMAGES,
        device=device,
        command=command,
        archs=archs,
        repeat=repeat,
    )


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
    ) -> PlatformEnv:
        platform = Platform(vendor="native", triton=pin) if pin else Platform(vendor="native")
        purpose = Purpose(
            platform_name="native",
            platform=platform,
            cache=self._cache,
            python=python,
            gpu_vendor=gpu_vendor,
        )
        base = open_engine(self.result.engine, purpose).prepare(log)
        measured, survey = self.result.environment, base.survey
        measured.python, measured.triton_commit = survey.python, base.triton_commit
        measured.torch, measured.numpy, measured.triton = (
            each.version if each else None for each in (survey.torch, survey.find("numpy"), survey.triton)
        )
        return base

    def take_gpu(self, here: Sequence[Gpu], log: Log) -> tuple[Gpu, ...]:
        return self._resources.enter_context(readiness.claim(here, 1, Timeouts().queue, log, self.progress))

    def launcher(self, base: PlatformEnv, gpus: Sequence[Gpu] = ()) -> Launcher:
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
            session=session,
            env=base.env,
            worker=self._worker,
            scratch=scratch,
            compiled=kernel_cache(self._cache, base),
            executors=executor_cache(self._cache),
            cwd=Path.cwd(),
            variables=variables,
            import_from=pinned,
        )
