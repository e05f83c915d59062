"""The cheap checks that come before a run's work, and its turn on a GPU."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from fa_ci.errors import InfrastructureError
from fa_ci.execution.log import Log
from fa_ci.machine import capacity, gpu_locks
from fa_ci.machine.gpus import Gpu
from fa_ci.planning.job import Job
from fa_ci.reports.progress import Progress
from fa_ci.runs.context import InstalledRun, Run
from fa_ci.runs.placement import Placement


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


def with_its_gpus(run: InstalledRun) -> InstalledRun:
    """Wait for the run's turn on a GPU. This comes after the install, so that no GPU idles through a build."""
    if not run.placement.gpus:
        return run
    package = run.job.package
    turn = claim(run.placement.gpus, package.gpus, package.timeouts.queue, run.log, run.progress)
    return replace(run, placement=replace(run.placement, gpus=run.resources.enter_context(turn)))


def claim(
    gpus: Sequence[Gpu], count: int, seconds: float, log: Log, progress: Progress
) -> AbstractContextManager[tuple[Gpu, ...]]:
    def tell(text: str) -> None:
        log.line(text)
        progress.note(f"  {text}")

    return gpu_locks.take(gpus, count, seconds, tell)
