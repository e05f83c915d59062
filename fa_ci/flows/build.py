"""Builds a platform's image, and pushes it if asked."""

from fa_ci.config.platforms import Platform
from fa_ci.engines import pip_settings, worker_source
from fa_ci.engines.cache import Cache
from fa_ci.engines.docker import client
from fa_ci.engines.docker.images import Images
from fa_ci.engines.log import Log, Redactor
from fa_ci.errors import FaCiError, UsageError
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
