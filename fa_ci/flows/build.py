"""Builds a platform's image, and pushes it if asked; or builds a package's wheels."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from fa_ci.config.model import Config
from fa_ci.config.platforms import Platform
from fa_ci.engines import pip_settings, worker_source
from fa_ci.engines.cache import Cache
from fa_ci.engines.docker import client
from fa_ci.engines.docker.images import Images
from fa_ci.engines.log import Log, Redactor
from fa_ci.errors import FaCiError, UsageError
from fa_ci.flows.recording import Recording
from fa_ci.flows.run import execute
from fa_ci.planning.job import Request, plan
from fa_ci.reports.progress import Progress


def build(name: str, platform: Platform, registry: str | None, progress: Progress) -> str:
    """The image's tag, or its name by digest once it is pushed to `registry`."""
    if not platform.image or platform.vendor == "native":
        raise UsageError(f"{name} has no image to build. Choose another platform, or set `image`.")
    cache = Cache()
    images = Images(client.connect(), name, platform, cache, worker_source.stage(cache))
    log = Log(None, Redactor(pip_settings.read()), progress.echo)
    try:
        with progress.stage("image"):
            if registry:
                return images.publish(registry, log)
            base = images.ensure(log)
            progress.note(f"{name}: {'built' if base.built else 'cached'}, {base.survey.torch}, {base.survey.triton}")
            return str(base.image_tag)
    except FaCiError:
        progress.note("\n".join(log.tail.splitlines()[-25:]))
        raise


def wheels(config: Config, request: Request, out: Path, progress: Progress) -> Recording:
    """Builds and installs a compiled package with no GPU, and leaves its wheels beside the result."""
    job = plan(config, request)
    if not job.package.wheel:
        raise UsageError(f"{job.package_name} is not built into wheels. Set `wheel: true` for it.")
    device: Literal["auto", "emulate"] = "emulate" if job.targets else "auto"
    request = replace(request, stages=("install",), shard=None, grids=(), device=device, keep_wheels=out.absolute())
    return execute(config, plan(config, request), out, progress)
