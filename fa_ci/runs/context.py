"""What a stage is given. Each set-up stage returns the run that it got, with what it made added."""

import json
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fa_ci.analysis.findings import count_places, is_among
from fa_ci.analysis.known import KnownFailures
from fa_ci.environments.python_env import PlatformEnv, PyEnv
from fa_ci.machine import capacity
from fa_ci.machine.gpus import Gpu
from fa_ci.planning.job import Job
from fa_ci.records.events import SelfTested
from fa_ci.records.result import Finding, Result
from fa_ci.records.targets import Emulation
from fa_ci.records.variables import ADAPTER_VARIABLE, HIDDEN_VARIABLE
from fa_ci.runs.guide import Guide
from fa_ci.runs.launcher import Launcher, executor_cache, kernel_cache
from fa_ci.runs.pipeline import Frame
from fa_ci.runs.placement import Placement
from fa_ci.sources.changes import Changes


@dataclass(frozen=True, kw_only=True)
class Run(Frame):
    job: Job
    placement: Placement
    worker: Path  # the folder that holds the worker's source
    scratch: Path
    known: KnownFailures
    baseline: Result | None = None
    durations: dict[str, dict[str, float]] = field(default_factory=dict)  # by suite and test
    # Sets up `job.against`, if the job has one, beside the run that it is given.
    set_up_against: "Callable[[VerifiedRun], VerifiedRun] | None" = None
    findings_on_base: list[Finding] = field(default_factory=list)

    @property
    def jobs(self) -> int:
        return capacity.workers(self.job.request.jobs)

    def excuse(self, findings: Iterable[Finding]) -> None:
        """Mark the findings that are known, or that the baseline or the base has too."""
        request = self.job.request
        count_places(self.result.findings)
        before = self.findings_on_base + (self.baseline.findings if self.baseline and request.baseline_excuses else [])
        for finding in findings:
            self.known.mark(finding)
            finding.excused = bool(before and not request.strict and not finding.known and is_among(finding, before))

    @property
    def variables(self) -> dict[str, str]:
        """Return the package's variables.

        They are the same in every stage, because packages read their switches at install and again at import.
        """
        return self.job.platform.env | self.job.package.env | self.job.flags | {"FA_CI_TIER": self.job.request.tier}


@dataclass(frozen=True, kw_only=True)
class PreparedRun(Run):
    """After the image stage."""

    platform_env: PlatformEnv

    @property
    def emulation_of_tests(self) -> Emulation | None:
        emulation, package = self.placement.emulation(), self.job.package
        return emulation and replace(
            emulation,
            sanitize=package.sanitize,
            tier=self.job.request.tier,
            compiled_code=self.platform_env.compiled_code,
            reports_misfits="tests" not in package.compile,
        )


@dataclass(frozen=True, kw_only=True)
class Installed:
    key: str
    env: PyEnv
    copy: Path  # the run's own copy of the source
    own_folders: tuple[Path, ...]  # the package is to be imported from one of these
    files: Sequence[Path] = ()  # of the source
    changes: Changes | None = None


@dataclass(frozen=True, kw_only=True)
class InstalledRun(PreparedRun):
    """After the install stage."""

    installed: Installed
    launchers: dict[tuple[Gpu, ...], Launcher] = field(default_factory=dict)  # those that are open, by their GPUs

    @property
    def launcher(self) -> Launcher:
        """Return the launcher that all later stages share. It is opened on first use."""
        gpus = self.placement.gpus
        if gpus not in self.launchers:
            self.launchers[gpus] = self._open_launcher()
        return self.launchers[gpus]

    def _open_launcher(self) -> Launcher:
        compiled, executors = kernel_cache(self.cache, self.platform_env), executor_cache(self.cache)
        folders = [
            self.scratch,
            compiled,
            executors,
            *self.installed.env.folders,
            *filter(None, [self.platform_env.llvmlite]),
        ]
        package = self.job.package
        hidden = {
            "checkout": package.source.local and str(package.source.local.resolve()),
            "module": None if package.replaces_torch else (package.module or "").partition(".")[0],
            "cache": str(self.cache.root),
        }
        variables = {"GIT_CEILING_DIRECTORIES": str(self.scratch), HIDDEN_VARIABLE: json.dumps(hidden)}
        if package.adapter and package.adapter.is_file():  # a copy, because a container sees only the run's folders
            variables[ADAPTER_VARIABLE] = str(shutil.copyfile(package.adapter, self.scratch / package.adapter.name))
        session = self.placement.engine.session(self.platform_env, folders, self.placement.gpus)
        return Launcher(
            session=self.resources.enter_context(session),
            env=self.installed.env,
            worker=self.worker,
            scratch=self.scratch,
            compiled=compiled,
            executors=executors,
            cwd=self.installed.copy,
            variables=self.variables | variables | self.platform_env.variables_for_compiled_code,
            import_from=() if self.job.package.is_built else (self.installed.copy,),
            gpu=self.placement.gpu,
        )


@dataclass(frozen=True)
class OnTheBase:
    """An earlier revision on which failures can be tried."""

    install: Callable[[InstalledRun], InstalledRun | None]  # gives None if that cannot be done
    is_of_the_change: bool  # else it was accepted long ago, and a test may have been mended since


@dataclass(frozen=True, kw_only=True)
class VerifiedRun(InstalledRun):
    """After the verify stage."""

    self_test: SelfTested  # the known-answer test of emulated kernels
    guide: Guide = field(default_factory=Guide)
    base: OnTheBase | None = None
