"""The one list of engines. A new engine is a subclass of `engines.base.Engine` and a row here.

The table names each class in text and imports none. So the configuration and `--help` can read it, and an engine's
own libraries are loaded only when it is used.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    class_path: str
    runs_images: bool  # it runs the platform's image, and not this machine's Python


# `--engine auto` tries those that run images in this order.
ENGINES = {
    "docker": Row("fa_ci.engines.docker.engine:DockerEngine", runs_images=True),
    "host": Row("fa_ci.engines.host.engine:HostEngine", runs_images=False),
}
AUTO = "auto"
DEFAULT_FOR_IMAGES = "docker"
DEFAULT_WITHOUT_IMAGES = "host"


def choices() -> list[str]:
    return [AUTO, *ENGINES]


def runs_images(name: str) -> bool:
    """Say whether `name` is an engine that runs images. `auto` is none."""
    return name in ENGINES and ENGINES[name].runs_images


def for_images(asked: str) -> str:
    """Return the engine for work that needs an image: the one that was asked for, if it will do."""
    return asked if runs_images(asked) else DEFAULT_FOR_IMAGES
