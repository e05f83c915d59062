"""Asks the worker what an environment really imports, and reads its answer."""

import re
from collections.abc import Callable, Sequence

from fa_ci.errors import InfrastructureError, Late, PackageError, UnusableTritonError
from fa_ci.execution.log import Log
from fa_ci.machine.gpus import Gpu
from fa_ci.records.events import (
    Event,
    GpuProbed,
    Imported,
    Loading,
    PackageImported,
    ProbeDone,
    SelfTested,
    Surveyed,
    of_kind,
)
from fa_ci.records.result import Device, Environment
from fa_ci.records.suites import CANNOT_EMULATE
from fa_ci.records.survey import Survey
from fa_ci.records.targets import Emulation
from fa_ci.runs.launcher import Launcher


def ask(
    launcher: Launcher,
    device: Device,
    emulation: Emulation | None,
    module: str | None,
    log: Log,
    on_survey: Callable[[Survey], None] = lambda survey: None,
    *,
    kernel: bool = False,
) -> list[Event]:
    """Run the probe, and return its events.

    `on_survey` is called even if the imports then fail, since what was installed can be the cause.
    With `kernel`, a GPU also runs one of Triton's.
    """
    events: list[Event] = []
    argv = launcher.worker_module("probe", "kernel" if kernel and device == "gpu" else device, *filter(None, [module]))
    try:
        ending = launcher.run(argv, emulation, log, events.append).ending
    except Late as late:
        ending = f"hung for {late.span}"
    finally:
        for surveyed in of_kind(Surveyed, events):
            on_survey(Survey.parse(surveyed.survey))
    if of_kind(ProbeDone, events):
        return events
    last = [Loading("the worker"), *of_kind(Loading, events)][-1]
    blame = {"machine": InfrastructureError, "triton": UnusableTritonError, "package": PackageError}
    raise blame[last.part_of](f"Python {ending} while loading {last.name}.")


def check_self_test(self_test: SelfTested, environment: Environment) -> None:
    if self_test.is_the_machines:
        raise InfrastructureError(str(self_test.fault))
    if self_test.fault:
        raise UnusableTritonError(
            f"Emulation fails its known-answer test with Triton {environment.triton}: {self_test.fault}. "
            "No value that it computes can be trusted. Try another release with --triton."
        )


class Probe:
    def __init__(self, events: list[Event]) -> None:
        self.survey = Survey.parse(of_kind(Surveyed, events)[0].survey)
        self.modules = {each.name: each for each in of_kind(Imported, events) if not isinstance(each, PackageImported)}
        self.package = next(iter(of_kind(PackageImported, events)), None)
        self.gpu = next(iter(of_kind(GpuProbed, events)), GpuProbed())
        self.self_test = next(iter(of_kind(SelfTested, events)), SelfTested(None))

    def record(self, environment: Environment, gpus: Sequence[Gpu]) -> None:
        versions = {name: module.version for name, module in self.modules.items()}
        environment.torch, environment.numpy = versions.get("torch"), versions.get("numpy")
        # A source build's `__version__` is a literal; the distribution's can carry the commit.
        environment.triton = self.survey.triton.version if self.survey.triton else versions.get("triton")
        if built_from := re.search(r"git([0-9a-f]{7,40})", environment.triton or ""):
            environment.triton_commit = environment.triton_commit or built_from[1]
        environment.package_version = self.package.version if self.package else None
        if self.gpu.name:
            environment.gpu, environment.gpu_arch = self.gpu.name, self.gpu.arch or gpus[0].arch
            environment.gpu_uuid, environment.driver = gpus[0].uuid, gpus[0].driver
            environment.power_limit_watts = gpus[0].power_limit_watts

    def check_imports(self) -> None:
        if "torch" not in self.modules:
            raise InfrastructureError(f"{self.survey.executable} has no torch. Install it, or set FA_CI_PYTHON.")
        for name, module in self.modules.items():
            if module.shadows:
                raise PackageError(f"{name} is imported from {module.origin}, not from {module.shadows}.")
            if module.error:
                error = UnusableTritonError if name == "triton" else InfrastructureError
                raise error(f"{name} cannot be imported: {module.error}")
        if self.gpu.error:
            raise InfrastructureError(f"the GPU cannot be used: {self.gpu.error}. Is this torch built for it?")
        if self.package and (gap := self.package.needs_gpu):
            raise InfrastructureError(
                f"{self.package.name} cannot be imported without a GPU: {CANNOT_EMULATE} {gap}. "
                "Run it on a GPU, or set `module` to a part of the package that has only Triton kernels."
            )
        if self.package and self.package.error:
            raise PackageError(f"{self.package.name} cannot be imported: {self.package.error}")
