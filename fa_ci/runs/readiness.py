"""The cheap checks that come before a run's work, and its turn on a GPU."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import TypeVar

from fa_ci.environments import triton_needs
from fa_ci.errors import InfrastructureError
from fa_ci.execution.log import Log
from fa_ci.machine import capacity, gpu_locks
from fa_ci.machine.gpus import Gpu
from fa_ci.planning.job import Job
from fa_ci.records.result import Result
from fa_ci.reports.progress import Progress
from fa_ci.runs.context import Run
from fa_ci.runs.placement import Placement

R = TypeVar("R", bound=Run)


def require_a_loadable_triton(job: Job, gpus: Sequence[Gpu] = ()) -> None:
    """Emulation would pass on a release with which no kernel starts on the platform itself."""
    platform, pin = job.platform, job.platform.triton
    if pin.release and not pin.is_images_own:
        triton_needs.require(
            pin.release,
            job.platform_name,
            python=platform.python if platform.vendor != "cpu" else None,
            rocm=platform.rocm_or_cuda if platform.vendor == "rocm" else None,
            driver=next((gpu.driver for gpu in gpus if gpu.vendor == "cuda"), None),
        )


def check(run: Run) -> None:
    capacity.check_disk(run.cache.root)
    if not run.placement.gpus:
        return
    run.placement.engine.require_devices()
    if mismatch := other_arch(run.job, run.placement):
        if run.job.request.archs and run.job.request.device == "gpu":
            raise InfrastructureError(f"{mismatch}. Use another runner, or --device emulate.")
        run.result.leave_out("other-arch", mismatch=mismatch)


def other_arch(job: Job, placement: Placement) -> str | None:
    """Say why the GPUs here are not the job's, if so."""
    wanted, here = [target.arch for target in job.targets], sorted({gpu.arch for gpu in placement.gpus})
    if not wanted or set(here) & set(wanted):
        return None
    return f"the GPU here is {' and '.join(here)}, not {' or '.join(wanted)}"


class Turn:
    """A run's hold on its GPUs. It lets go of them while it compiles, so that none idles meanwhile."""

    def __init__(self, run: Run) -> None:
        self._candidates = run.placement.gpus
        self._locks = run.resources.enter_context(ExitStack())
        self._taken: tuple[Gpu, ...] = ()

    def take(self, run: R) -> R:
        """Wait for GPUs, unless the run has them already. A second time they can be others of the same model."""
        if self._candidates and not self._taken:
            package = run.job.package
            turn = claim(self._candidates, package.gpus, package.timeouts.queue, run.log, run.progress)
            self._taken = self._locks.enter_context(turn)
            self._locks.callback(self._count, run.result, time.monotonic())
            self._candidates = tuple(
                each for each in self._candidates if each.name in {one.name for one in self._taken}
            )
            environment = run.result.environment
            environment.gpu_uuid = environment.gpu_uuid and self._taken[0].uuid
        return replace(run, placement=replace(run.placement, gpus=self._taken))

    def give_back(self, run: R) -> R:
        self._locks.close()
        return replace(run, placement=replace(run.placement, gpus=()))

    def _count(self, result: Result, start: float) -> None:
        result.gpu_seconds, self._taken = round(result.gpu_seconds + time.monotonic() - start, 2), ()


def claim(
    gpus: Sequence[Gpu], count: int, seconds: float, log: Log, progress: Progress
) -> AbstractContextManager[tuple[Gpu, ...]]:
    def tell(text: str) -> None:
        log.line(text)
        progress.note(f"  {text}")

    return gpu_locks.take(gpus, count, seconds, tell)
