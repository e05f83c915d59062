"""What the stages of one run share."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from fa_ci.analysis.known import KnownFailures
from fa_ci.config.known_failures import KnownFailure
from fa_ci.engines.base import Base, Engine, PyEnv
from fa_ci.engines.cache import Cache
from fa_ci.engines.gpus import Gpu
from fa_ci.engines.log import Log
from fa_ci.planning.job import Job
from fa_ci.records.result import Device, Result
from fa_ci.records.targets import Emulation, Mode, Target
from fa_ci.reports.progress import Progress
from fa_ci.stages.launcher import Launcher, kernel_cache


class Skip(Exception):
    """The stage has nothing to do, for this reason."""


@dataclass(frozen=True)
class Placement:
    """Where a job runs on this machine."""

    engine: Engine
    device: Device
    gpus: tuple[Gpu, ...]  # none unless the device is `gpu`; all that suit, until the run has taken its own
    targets: tuple[Target, ...]
    vendor_version: str | None = None  # of the platform's ROCm or CUDA

    def emulation(self, mode: Mode = "interpret") -> Emulation | None:
        if self.device == "gpu":
            return None
        return Emulation(mode, self.targets[0] if self.device == "emulated" else None, self.vendor_version)


@dataclass(frozen=True)
class Installed:
    """What the install stage leaves."""

    key: str
    env: PyEnv
    copy: Path  # the run's own copy of the source
    own_folders: tuple[Path, ...]  # the package is to be imported from one of these


@dataclass
class Run:
    job: Job
    placement: Placement
    cache: Cache
    worker: Path
    scratch: Path
    result: Result
    progress: Progress
    resources: ExitStack
    log: Log = field(init=False)  # the current stage's
    base: Base = field(init=False)
    installed: Installed = field(init=False)
    interpreter_fault: str | None = None
    baseline: Result | None = None
    known_failures: Sequence[KnownFailure] = ()
    rival: "Callable[[Log], Run] | None" = None  # installs the base that benchmarks take turns with
    durations: dict[str, dict[str, float]] = field(default_factory=dict)  # by suite and test

    def leave_out(self, note: str) -> None:
        if note not in self.result.left_out:
            self.result.left_out.append(note)

    @property
    def variables(self) -> dict[str, str]:
        """The same in every stage: packages read their switches at install and again at import."""
        return self.job.platform.env | self.job.package.env | self.job.flags | {"FA_CI_TIER": self.job.request.tier}

    @cached_property
    def known(self) -> KnownFailures:
        return KnownFailures(self.known_failures, self.result)

    @cached_property
    def launcher(self) -> Launcher:
        """Opened on first use, and shared by all stages after the install."""
        compiled = kernel_cache(self.cache, self.base)
        installed = self.installed
        folders = [self.scratch, compiled, *installed.env.folders]
        session = self.resources.enter_context(self.placement.engine.session(self.base, folders, self.placement.gpus))
        return Launcher(
            session,
            installed.env,
            self.worker,
            self.scratch,
            compiled,
            cwd=installed.copy,
            variables=self.variables | {"GIT_CEILING_DIRECTORIES": str(self.scratch)},
            import_from=() if self.job.package.is_built else (installed.copy,),
        )
