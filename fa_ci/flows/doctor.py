"""`fa-ci doctor`: whether this machine can run a platform, check by check."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from fa_ci import engine_table
from fa_ci.config.model import Config
from fa_ci.errors import InfrastructureError, Late
from fa_ci.execution import deadlines
from fa_ci.machine import capacity, gpu_locks, gpus
from fa_ci.machine.devices import Diagnosis, Status
from fa_ci.machine.gpus import Gpu
from fa_ci.planning.job import Job
from fa_ci.records.events import SelfTested
from fa_ci.records.result import Environment
from fa_ci.reports.progress import Progress
from fa_ci.runs import probing, readiness
from fa_ci.runs.context import Installed, InstalledRun, PreparedRun
from fa_ci.runs.opening import blank_result, open_run, redactor
from fa_ci.runs.placement import Placement, place
from fa_ci.stages import image
from fa_ci.store.cache import Cache

_COMFORTABLE_BYTES = 5 << 30  # free, for the cache
_NO_GPU = Diagnosis("skipped", "no GPU is used")


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str


def examine(config: Config, job: Job, seconds: float | None, progress: Progress) -> Iterator[Check]:
    """Yield each check as it ends. `seconds` is the kernel's deadline. With None, the kernel is left out."""
    redact = redactor(job)
    try:
        placement = place(config, job)
    except InfrastructureError as error:
        yield Check("machine", "failed", redact(str(error)))
        if driver := _missing_driver(job.platform.vendor):
            yield Check("driver", "failed", driver)
        return
    engine = placement.engine
    checks: dict[str, Callable[[], Diagnosis]] = {
        "engine": lambda: _engine(job, placement),
        "gpu": lambda: _gpu(job, placement),
        "devices": lambda: engine.examine_devices(placement.gpus) if placement.gpus else _NO_GPU,
        "runtime": lambda: engine.examine_gpu_runtime(placement.gpus),
        "gpu memory": lambda: _memory(placement.gpus),
        "disk": lambda: _disk(engine.purpose.cache, placement),
        "kernel": lambda: _kernel(job, placement, seconds, progress),
    }
    has_failed = False
    for name, check in checks.items():
        try:
            found = Diagnosis("skipped", "mend the above first") if has_failed and name == "kernel" else check()
        except InfrastructureError as error:
            found = Diagnosis("failed", str(error))
        has_failed |= found.status == "failed"
        yield Check(name, found.status, redact(found.detail))


def _engine(job: Job, placement: Placement) -> Diagnosis:
    version = placement.engine.version()
    if job.platform.image and job.request.engine == engine_table.AUTO and not placement.engine.runs_images:
        advice = f"`--engine {engine_table.DEFAULT_FOR_IMAGES}` says what that needs"
        return Diagnosis("warning", f"{version}, not {job.platform.image}. {advice}")
    return Diagnosis("ok", version)


def _gpu(job: Job, placement: Placement) -> Diagnosis:
    if job.platform.vendor == "cpu" or job.request.device == "emulate":
        return Diagnosis("skipped", "none is wanted")
    if not placement.gpus:
        where = "emulated" if placement.device == "emulated" else "on the CPU"
        advice = _missing_driver(job.platform.vendor) or ""
        return Diagnosis("warning", f"none found, so runs are {where}. {advice}".strip())
    if mismatch := readiness.other_arch(job, placement):
        return Diagnosis("failed", f"{mismatch}. Choose another platform, or name this architecture with --arch")
    models = Counter(f"{gpu.name} ({gpu.arch})".strip() for gpu in placement.gpus)
    parts = [f"{count} × {model}" for model, count in models.items()]
    if driver := placement.gpus[0].driver:
        parts.append(f"driver {driver}")
    return Diagnosis("ok", ", ".join(parts))


def _missing_driver(vendor: str) -> str | None:
    """Advise on a GPU that is on the bus and was not found."""
    fitted = gpus.on_the_bus()
    if "cuda" in fitted and vendor in ("cuda", "native") and not gpus.nvidia():
        return "An NVIDIA GPU is fitted, and nvidia-smi shows none. Install or reload its driver."
    if "rocm" in fitted and vendor in ("rocm", "native") and not gpus.amd():
        return "An AMD GPU is fitted, and the kernel's KFD shows none. Install amdgpu-dkms, then `modprobe amdgpu`."
    hiding = [f"{name}={value}" for name, value in os.environ.items() if name in gpus.VISIBILITY]
    return f"Check {' and '.join(hiding)}." if hiding and (gpus.nvidia() or gpus.amd()) else None


def _memory(here: Sequence[Gpu]) -> Diagnosis:
    if not here:
        return _NO_GPU
    memory = gpus.memory(here)
    if not memory:
        return Diagnosis("skipped", "the GPU does not say")
    with ExitStack() as stack:
        taken = [gpu for gpu in here if not gpu_locks.try_lock(gpu, stack)]
    filled = [gpu for gpu in here if gpu not in taken and gpu_locks.is_filled(memory.get(gpu))]
    detail = "; ".join(
        f"GPU {gpu.index}: {free >> 20:,} of {total >> 20:,} MiB free{', taken by a run' if gpu in taken else ''}"
        for gpu, (free, total) in memory.items()
    )
    if not filled:
        return Diagnosis("ok", detail)
    return Diagnosis("failed" if len(filled) == len(here) else "warning", f"{detail}. End the program that fills it")


def _disk(cache: Cache, placement: Placement) -> Diagnosis:
    wanted = {cache.root: _COMFORTABLE_BYTES} | placement.engine.disks()
    free = {folder: capacity.check_disk(folder) for folder in wanted}
    detail = "; ".join(f"{size / (1 << 30):,.1f} GiB free in {folder}" for folder, size in free.items())
    if all(free[folder] >= wanted[folder] for folder in wanted):
        return Diagnosis("ok", detail)
    return Diagnosis("warning", f"{detail}. A new environment or image may not fit: try `fa-ci prune`")


def _kernel(job: Job, placement: Placement, seconds: float | None, progress: Progress) -> Diagnosis:
    if seconds is None:
        return Diagnosis("skipped", "--quick")
    if placement.engine.needs_a_pull():
        advice = f"`fa-ci build --platform {job.platform_name}` pulls it"
        return Diagnosis("skipped", f"{job.platform.image} is not here. {advice}")
    result = blank_result(job, placement)
    with open_run(job, placement, result, progress) as run, progress.stage("kernel"):
        try:
            with deadlines.within(job.package.timeouts.image):
                prepared, _ = image.run(run)
        except Late as late:
            return Diagnosis("failed", f"the environment was not ready after {late.span}")
        if placement.gpus:
            try:
                turn = readiness.claim(placement.gpus, 1, seconds, run.log, progress)
                placement = replace(placement, gpus=run.resources.enter_context(turn))
            except InfrastructureError:
                return Diagnosis("skipped", "runs have all the GPUs")
        launcher = _with_no_package(replace(prepared, placement=placement)).launcher
        with deadlines.within(seconds):
            events = probing.ask(launcher, placement.device, placement.emulation(), None, run.log, kernel=True)
    probe = probing.Probe(events)
    probe.record(result.environment, placement.gpus)
    probe.check_imports()
    return _judge_kernel(probe.self_test, result.environment)


def _with_no_package(run: PreparedRun) -> InstalledRun:
    nothing = Installed(key="", env=run.platform_env.env, copy=run.scratch, own_folders=())
    return InstalledRun(**vars(run), installed=nothing)


def _judge_kernel(self_test: SelfTested, found: Environment) -> Diagnosis:
    if self_test.is_the_machines:
        return Diagnosis("failed", str(self_test.fault))
    if self_test.fault:
        return Diagnosis("failed", f"Triton {found.triton}: {self_test.fault}. Pin another Triton")
    if not found.triton:
        return Diagnosis("warning", f"torch {found.torch} is here, and Triton is not. Install it, or pass --triton")
    where = f"on {found.gpu}" if found.gpu else "under emulation, on no GPU"
    versions = f"torch {found.torch} and Triton {found.triton}"
    return Diagnosis("ok", f"a small attention kernel is right {where}, with {versions}")
