"""`fa-ci build`: builds a platform's image, and pushes it if asked; or builds a package's wheels."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from fa_ci import engine_table
from fa_ci.config.model import Config
from fa_ci.config.platforms import Platform
from fa_ci.engines.base import Purpose, open_cache, open_engine
from fa_ci.environments import pip_settings
from fa_ci.errors import FaCiError, UsageError
from fa_ci.execution.log import Log
from fa_ci.flows.run import execute
from fa_ci.planning.job import resolve
from fa_ci.records.secrets import Redactor
from fa_ci.reports.progress import Progress
from fa_ci.request import Request
from fa_ci.runs.recording import Recording


def build(
    name: str, platform: Platform, registry: str | None, progress: Progress, engine_name: str = engine_table.AUTO
) -> str:
    """Return the image's tag, or its name by digest once it is pushed to `registry`."""
    if not platform.image or platform.vendor == "native":
        raise UsageError(f"{name} has no image to build. Choose another platform, or set `image`.")
    if engine_name == engine_table.AUTO and platform.has_an_image_file:
        engine_name = engine_table.DEFAULT_FOR_IMAGE_FILES
    engine_name = engine_table.for_images(engine_name)
    engine = open_engine(engine_name, Purpose(platform_name=name, platform=platform, cache=open_cache(engine_name)))
    log = Log(None, Redactor(pip_settings.read()), progress.echo)
    try:
        with progress.stage("image"):
            if registry:
                return engine.publish(registry, log)
            found = engine.prepare(log)
            progress.note(
                f"{name}: {'built' if found.built else 'cached'}, {found.survey.torch}, {found.survey.triton}"
            )
            return str(found.image_tag)
    except FaCiError:
        progress.note("\n".join(log.tail.splitlines()[-25:]))
        raise


def wheels(config: Config, request: Request, out: Path, progress: Progress) -> Recording:
    """Build and install a compiled package with no GPU, and leave its wheels beside the result."""
    job = resolve(config, request)
    if not job.package.wheel:
        raise UsageError(f"{job.package_name} is not built into wheels. Set `wheel: true` for it.")
    device: Literal["auto", "emulate"] = "emulate" if job.targets else "auto"
    request = replace(request, stages=("install",), shard=None, grids=(), device=device, keep_wheels=out.absolute())
    return execute(config, resolve(config, request), out, progress)


def kernels(config: Config, request: Request, out: Path, progress: Progress) -> Recording:
    """Compile the kernels of a package's tests with no GPU, and leave them beside the result for one to load."""
    job = resolve(config, request)
    if not job.targets:
        raise UsageError(f"{job.platform_name} names no architecture to compile for. Add one with --arch.")
    folder = out.absolute()
    wheels = folder if job.package.wheel and not request.wheels else None
    request = replace(request, stages=("compile",), shard=None, grids=(), device="emulate")
    return execute(config, resolve(config, replace(request, keep_kernels=folder, keep_wheels=wheels)), out, progress)
