"""Chooses the engine and the device for a job on this machine. What was asked for by name never falls back."""

from pathlib import Path

from fa_ci.config.model import Config
from fa_ci.engines import gpus
from fa_ci.engines.base import Engine
from fa_ci.engines.cache import Cache
from fa_ci.engines.gpus import Gpu
from fa_ci.engines.host import HostEngine
from fa_ci.errors import InfrastructureError, UsageError
from fa_ci.planning.job import Job
from fa_ci.records.result import Device
from fa_ci.stages.context import Placement

_VENDORS = {"rocm": "AMD", "cuda": "NVIDIA", "native": "AMD or NVIDIA"}


def place(config: Config, job: Job, cache: Cache, worker: Path) -> Placement:
    here = tuple(gpus.find(job.platform.vendor))
    targets = job.targets or tuple(config.target(gpu.arch) for gpu in here[:1] if gpu.arch in config.targets)
    device = _device(job, here, can_emulate=bool(targets))
    suited = tuple(gpu for gpu in here if gpu.arch in {target.arch for target in targets})
    used = suited or here if device == "gpu" else ()
    return Placement(_engine(job, used, cache, worker), device, used, targets, job.platform.rocm_or_cuda)


def _device(job: Job, here: tuple[Gpu, ...], *, can_emulate: bool) -> Device:
    asked, vendor = job.request.device, job.platform.vendor
    if vendor == "cpu":
        if asked == "gpu":
            raise UsageError(f"{job.platform_name} runs on the CPU. Drop --device gpu, or choose a GPU platform.")
        return "cpu"
    if here and asked != "emulate":
        return "gpu"
    if asked == "gpu":
        raise InfrastructureError(
            f"--device gpu was asked for, and this machine shows no {_VENDORS[vendor]} GPU. "
            "Check the driver, or use --device emulate."
        )
    if asked == "emulate" and not can_emulate:
        raise UsageError(f"{job.platform_name} names no architecture to emulate. Add one with --arch.")
    return "emulated" if can_emulate else "cpu"


def _engine(job: Job, used: tuple[Gpu, ...], cache: Cache, worker: Path) -> Engine:
    image, platform = job.request.image, job.platform
    if image and job.request.engine == "host":
        raise UsageError("--image needs Docker. Drop it, or --engine host.")
    asked = "docker" if image else job.request.engine
    host = HostEngine(platform, cache, worker, gpu_vendor=used[0].vendor if used else None)
    if not platform.image or platform.vendor == "native":
        if asked == "docker":
            raise UsageError(f"{job.platform_name} has no image to run in Docker. Use --engine host, or set `image`.")
        return host
    if asked == "host":
        return host
    try:
        from fa_ci.engines.docker import client
        from fa_ci.engines.docker.engine import DockerEngine

        api = client.connect()
    except (InfrastructureError, ImportError) as error:
        if asked == "docker":
            raise InfrastructureError(str(error)) from None
        return host
    if asked == "docker" or used or client.image_id(api, platform.image):
        return DockerEngine(api, job.platform_name, platform, cache, worker, image)
    return host
