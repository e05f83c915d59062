"""Chooses the engine and the device for a job on this machine. What was asked for by name never falls back."""

from contextlib import suppress
from dataclasses import dataclass, replace

from fa_ci import engine_table
from fa_ci.config.model import Config
from fa_ci.engines.base import Engine, Purpose, open_cache, open_engine
from fa_ci.errors import InfrastructureError, UsageError
from fa_ci.machine import gpus
from fa_ci.machine.gpus import Gpu
from fa_ci.planning.job import Job
from fa_ci.records.result import Device
from fa_ci.records.targets import Emulation, Mode, Target
from fa_ci.runs import compiled_code

_VENDORS = {"rocm": "AMD", "cuda": "NVIDIA", "native": "AMD or NVIDIA"}


@dataclass(frozen=True)
class Placement:
    """Where a job runs on this machine."""

    engine: Engine
    device: Device
    gpus: tuple[Gpu, ...]  # none unless the device is `gpu`; all that suit, until the run has taken its own
    targets: tuple[Target, ...]
    vendor_version: str | None = None  # of the platform's ROCm or CUDA
    gpu: Target | None = None  # the architecture of `gpus`, if fa-ci knows it

    @property
    def emulated(self) -> Target | None:
        """Return the GPU that tests see, if it is an emulated one."""
        return self.targets[0] if self.device == "emulated" else None

    def emulation(self, mode: Mode = "execute") -> Emulation | None:
        if self.device == "gpu":
            return None
        return Emulation(mode, self.emulated, self.vendor_version)


def place(config: Config, job: Job) -> Placement:
    """Choose where the job runs. Its cache is the engine's `purpose.cache`, which need not be the usual one."""
    here = tuple(
        replace(gpu, is_integrated=gpu.arch in config.targets and config.target(gpu.arch).is_integrated)
        for gpu in gpus.find(job.platform.vendor)
    )
    targets = job.targets or tuple(config.target(gpu.arch) for gpu in here[:1] if gpu.arch in config.targets)
    device = _device(job, here, can_emulate=bool(targets))
    suited = tuple(gpu for gpu in here if gpu.arch in {target.arch for target in targets})
    used = suited or here if device == "gpu" else ()
    compiled_code.require_a_target_for(job.request.execute, targets[0] if device == "emulated" else None)
    gpu = config.known_target(used[0].arch) if used else None
    return Placement(_engine(job, used), device, used, targets, job.platform.rocm_or_cuda, gpu)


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


def _open(name: str, job: Job, used: tuple[Gpu, ...]) -> Engine:
    cache = open_cache(name)
    purpose = Purpose(
        platform_name=job.platform_name,
        platform=job.platform,
        cache=cache,
        image=job.request.image,
        gpu_vendor=used[0].vendor if used else None,
    )
    return open_engine(name, purpose)


def _engine(job: Job, used: tuple[Gpu, ...]) -> Engine:
    request, platform = job.request, job.platform
    asked = request.engine
    if asked == engine_table.AUTO and (platform.has_an_image_file or str(request.image).endswith(".sif")):
        asked = engine_table.DEFAULT_FOR_IMAGE_FILES
    if request.image and asked == engine_table.AUTO:
        asked = engine_table.DEFAULT_FOR_IMAGES
    if request.image and not engine_table.runs_images(asked):
        raise UsageError(f"the {asked} engine cannot run an --image. Drop one of the two options.")
    has_an_image = bool(platform.image) and platform.vendor != "native"
    if engine_table.runs_images(asked) and not has_an_image:
        other = engine_table.DEFAULT_WITHOUT_IMAGES
        raise UsageError(
            f"{job.platform_name} has no image for the {asked} engine. Use --engine {other}, or set `image`."
        )
    if asked != engine_table.AUTO:
        return _open(asked, job, used)
    if has_an_image:
        with suppress(InfrastructureError):
            engine = _open(engine_table.DEFAULT_FOR_IMAGES, job, used)
            if used or not engine.needs_a_pull():  # without a GPU, an image is not worth a surprise of many gigabytes
                return engine
    return _open(engine_table.DEFAULT_WITHOUT_IMAGES, job, used)
