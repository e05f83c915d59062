"""The cheap checks that come before a run's work, and its turn on a GPU."""

import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from fa_ci.engines import claims
from fa_ci.engines.gpus import Gpu
from fa_ci.engines.log import Log
from fa_ci.errors import InfrastructureError
from fa_ci.planning.job import Job
from fa_ci.reports.progress import Progress
from fa_ci.stages.context import Placement, Run

LEAST_DISK = 256 << 20


def check(run: Run) -> None:
    check_disk(run.cache.root)
    if not run.placement.gpus:
        return
    if run.placement.engine.name == "docker":
        check_devices(run.job.platform.container.devices)
    if mismatch := other_arch(run.job, run.placement):
        if run.job.request.archs and run.job.request.device == "gpu":
            raise InfrastructureError(f"{mismatch}. Use another runner, or --device emulate.")
        run.leave_out(f"No test ran on an architecture that was named: {mismatch}.")


def check_disk(folder: Path) -> int:
    free = shutil.disk_usage(folder).free
    if free < LEAST_DISK:
        raise InfrastructureError(f"the disk is full: {folder} has {free >> 20} MiB free. Try `fa-ci prune`.")
    return free


def check_devices(paths: Sequence[str]) -> None:
    if missing := [path for path in paths if not Path(path).exists()]:
        raise InfrastructureError(f"{' and '.join(missing)} missing. Load the GPU's driver: `modprobe amdgpu` for AMD.")


def other_arch(job: Job, placement: Placement) -> str | None:
    """Why the GPUs here are not the job's, if so."""
    wanted, here = [target.arch for target in job.targets], sorted({gpu.arch for gpu in placement.gpus})
    if not wanted or set(here) & set(wanted):
        return None
    return f"the GPU here is {' and '.join(here)}, not {' or '.join(wanted)}"


def take_gpus(run: Run) -> None:
    """After the install, so that no GPU idles through a build."""
    if run.placement.gpus:
        package = run.job.package
        turn = claim(run.placement.gpus, package.gpus, package.timeouts.queue, run.log, run.progress)
        run.placement = replace(run.placement, gpus=run.resources.enter_context(turn))


def claim(
    gpus: Sequence[Gpu], count: int, seconds: float, log: Log, progress: Progress
) -> AbstractContextManager[tuple[Gpu, ...]]:
    def tell(text: str) -> None:
        log.line(text)
        progress.note(f"  {text}")

    return claims.take(gpus, count, seconds, tell)
