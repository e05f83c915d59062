"""Whether this machine can run a platform, check by check."""

import grp
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from fa_ci.config.model import Config
from fa_ci.engines import claims, deadlines, gpus, worker_source
from fa_ci.engines.cache import Cache
from fa_ci.engines.gpus import Gpu
from fa_ci.engines.log import Log
from fa_ci.errors import InfrastructureError, Late
from fa_ci.flows import run as run_flow
from fa_ci.flows.placement import place
from fa_ci.planning.job import Job
from fa_ci.reports.progress import Progress
from fa_ci.stages import probing, readiness
from fa_ci.stages.context import Installed, Placement

Status = Literal["ok", "warning", "failed", "skipped"]
Finding = tuple[Status, str]

_ROOMY = {"host": 5 << 30, "docker": 80 << 30}  # a vendor's image takes tens of gigabytes


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str  # where it is not ok, with how to mend it


def examine(config: Config, job: Job, seconds: float | None, progress: Progress) -> Iterator[Check]:
    """`seconds` is the kernel's deadline; None leaves the kernel out."""
    cache, redact = Cache(), run_flow.redactor(job)
    try:
        placement = place(config, job, cache, worker := worker_source.stage(cache))
    except InfrastructureError as error:
        yield Check("machine", "failed", redact(str(error)))
        if driver := _missing_driver(job.platform.vendor):
            yield Check("driver", "failed", driver)
        return
    api = getattr(placement.engine, "api", None)
    checks: dict[str, Callable[[], Finding]] = {
        "engine": lambda: _engine(job, api),
        "gpu": lambda: _gpu(job, placement),
        "devices": lambda: _devices(job, placement),
        "runtime": lambda: _runtime(job, placement, api),
        "gpu memory": lambda: _memory(placement.gpus),
        "disk": lambda: _disk(cache, api),
        "kernel": lambda: _kernel(job, placement, cache, worker, seconds, progress),
    }
    has_failed = False
    for name, check in checks.items():
        try:
            status, detail = ("skipped", "mend the above first") if has_failed and name == "kernel" else check()
        except InfrastructureError as error:
            status, detail = "failed", str(error)
        has_failed |= status == "failed"
        yield Check(name, status, redact(detail))  # type: ignore[arg-type]


def _engine(job: Job, api: Any) -> Finding:
    if api is None:
        if not job.platform.image or job.request.engine == "host":
            return "ok", "the host's Python"
        return "warning", f"the host's Python, not {job.platform.image}. `--engine docker` says what that needs"
    from fa_ci.engines.docker.client import asking

    with asking("give its version"):
        return "ok", f"Docker {api.version()['Version']}"


def _gpu(job: Job, placement: Placement) -> Finding:
    if job.platform.vendor == "cpu" or job.request.device == "emulate":
        return "skipped", "none is wanted"
    if not placement.gpus:
        where = "emulated" if placement.device == "emulated" else "on the CPU"
        return "warning", f"none found, so runs are {where}. {_missing_driver(job.platform.vendor) or ''}".strip()
    if mismatch := readiness.other_arch(job, placement):
        return "failed", f"{mismatch}. Choose another platform, or name this architecture with --arch"
    names = [" ".join(filter(None, [gpu.name, f"({gpu.arch})"])) for gpu in placement.gpus]
    driver = placement.gpus[0].driver
    return "ok", ", ".join(
        [*(f"{names.count(name)} × {name}" for name in dict.fromkeys(names)), *[f"driver {driver}"] * bool(driver)]
    )


def _missing_driver(vendor: str) -> str | None:
    """For a GPU that is on the bus and was not found."""
    fitted = gpus.on_the_bus()
    if "cuda" in fitted and vendor in ("cuda", "native") and not gpus.nvidia():
        return "An NVIDIA GPU is fitted, and nvidia-smi shows none. Install or reload its driver."
    if "rocm" in fitted and vendor in ("rocm", "native") and not gpus.amd():
        return "An AMD GPU is fitted, and the kernel's KFD shows none. Install amdgpu-dkms, then `modprobe amdgpu`."
    hiding = [f"{name}={value}" for name, value in os.environ.items() if name in gpus.VISIBILITY]
    return f"Check {' and '.join(hiding)}." if hiding and (gpus.nvidia() or gpus.amd()) else None


def _devices(job: Job, placement: Placement) -> Finding:
    if not placement.gpus:
        return "skipped", "no GPU is used"
    if placement.engine.name == "docker":  # the container is given their groups
        readiness.check_devices(paths := job.platform.container.devices)
        return ("ok", ", ".join(paths)) if paths else ("skipped", "the platform names none")
    return device_access(gpus.nodes(placement.gpus))


def device_access(nodes: Sequence[Path]) -> Finding:
    readiness.check_devices(list(map(str, nodes)))
    if node := next((node for node in nodes if not os.access(node, os.R_OK | os.W_OK)), None):
        group = str(node.stat().st_gid)
        with suppress(KeyError):
            group = grp.getgrgid(int(group)).gr_name
        return "failed", f"you may not use {node}. Run `sudo usermod -aG {group} $USER`, and log in again"
    return ("ok", ", ".join(map(str, nodes))) if nodes else ("skipped", "the driver has no nodes of its own here")


def _runtime(job: Job, placement: Placement, api: Any) -> Finding:
    if api is None or not placement.gpus or not job.platform.container.gpus:
        return "skipped", "only Docker on an NVIDIA GPU needs one"
    from fa_ci.engines.docker.client import asking

    with asking("describe itself"):
        runtimes = api.info().get("Runtimes") or {}
    # `--gpus` needs only one of the toolkit's hooks, and no registered runtime.
    if "nvidia" in runtimes or shutil.which("nvidia-container-runtime-hook") or shutil.which("nvidia-cdi-hook"):
        return "ok", "the NVIDIA Container Toolkit is here"
    return "failed", "Docker cannot hand out NVIDIA GPUs. Install nvidia-container-toolkit, and restart Docker"


def _memory(here: Sequence[Gpu]) -> Finding:
    memory = gpus.memory(here)
    if not memory:
        return "skipped", "the GPU does not say" if here else "no GPU is used"
    with ExitStack() as stack:
        taken = [gpu for gpu in here if not claims.try_lock(gpu, stack)]
    filled = [gpu for gpu in here if gpu not in taken and claims.is_filled(memory.get(gpu))]
    detail = "; ".join(
        f"GPU {gpu.index}: {free >> 20:,} of {total >> 20:,} MiB free{', taken by a run' * (gpu in taken)}"
        for gpu, (free, total) in memory.items()
    )
    if not filled:
        return "ok", detail
    return "failed" if len(filled) == len(here) else "warning", f"{detail}. End the program that fills it"


def _disk(cache: Cache, api: Any) -> Finding:
    places = {cache.root: _ROOMY["host"]}
    if api is not None:
        from fa_ci.engines.docker.client import asking

        with asking("describe itself"):
            store = Path(api.info().get("DockerRootDir") or "/")
        places[next(each for each in (store, *store.parents) if os.path.exists(each))] = _ROOMY["docker"]
    free = {folder: readiness.check_disk(folder) for folder in places}
    detail = "; ".join(f"{size / (1 << 30):,.1f} GiB free in {folder}" for folder, size in free.items())
    if all(free[folder] >= places[folder] for folder in places):
        return "ok", detail
    return "warning", f"{detail}. A new environment or image may not fit: try `fa-ci prune`"


def _kernel(
    job: Job, placement: Placement, cache: Cache, worker: Path, seconds: float | None, progress: Progress
) -> Finding:
    if seconds is None:
        return "skipped", "--quick"
    if api := getattr(placement.engine, "api", None):
        from fa_ci.engines.docker.client import image_id

        if not image_id(api, str(job.platform.image)):
            return "skipped", f"{job.platform.image} is not here. `fa-ci build --platform {job.platform_name}` pulls it"
    result = run_flow.blank_result(job, placement)
    with run_flow.open_run(job, placement, cache, worker, result, progress) as run, progress.stage("kernel"):
        log = Log(None, run_flow.redactor(job), progress.echo)
        try:
            with deadlines.within(job.package.timeouts.image):
                run_flow.work(run, "image", log)
        except Late as late:
            return "failed", f"the environment was not ready after {late.span}"
        run.installed = Installed("", run.base.env, run.scratch, ())
        if placement.gpus:
            try:
                chosen = run.resources.enter_context(readiness.claim(placement.gpus, 1, seconds, log, progress))
            except InfrastructureError:
                return "skipped", "runs have all the GPUs"
            run.placement = replace(placement, gpus=chosen)
        with deadlines.within(seconds):
            probe = probing.Probe(
                probing.ask(run.launcher, placement.device, placement.emulation(), None, log, kernel=True)
            )
    probe.record(result.environment, run.placement.gpus)
    probe.check_imports()
    found = result.environment
    if probe.interpreter_fault or probe.kernel_fault:
        return "failed", f"Triton {found.triton}: {probe.interpreter_fault or probe.kernel_fault}. Pin another Triton"
    if not found.triton:
        return "warning", f"torch {found.torch} is here, and Triton is not. Install it, or pass --triton"
    where = f"on {found.gpu}" if found.gpu else "in the interpreter, on no GPU"
    return "ok", f"a small attention kernel is right {where}, with torch {found.torch} and Triton {found.triton}"
