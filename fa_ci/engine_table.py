"""The one list of engines. A new engine is a subclass of `engines.base.Engine` and a row here.

The table names each class in text and imports none. So the configuration and `--help` can read it, and an engine's
own libraries are loaded only when it is used.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    class_path: str
    runs_images: bool  # it runs the platform's image, and not this machine's Python
    builds_images: bool = False  # it can also build the image, and push it


ENGINES = {
    "docker": Row("fa_ci.engines.docker.engine:DockerEngine", runs_images=True, builds_images=True),
    "podman": Row("fa_ci.engines.podman.engine:PodmanEngine", runs_images=True, builds_images=True),
    "apptainer": Row("fa_ci.engines.apptainer.engine:ApptainerEngine", runs_images=True),
    "job-container": Row("fa_ci.engines.job_container.engine:JobContainerEngine", runs_images=True),
    "host": Row("fa_ci.engines.host.engine:HostEngine", runs_images=False),
}
AUTO = "auto"
DEFAULT_FOR_IMAGES = "docker"  # the only one that `auto` tries
DEFAULT_FOR_IMAGE_FILES = "apptainer"
DEFAULT_WITHOUT_IMAGES = "host"
STARTED_BY_THE_WORKFLOW = "job-container"


def choices() -> list[str]:
    return [AUTO, *ENGINES]


def runs_images(name: str) -> bool:
    """Say whether `name` is an engine that runs images. `auto` is none."""
    return name in ENGINES and ENGINES[name].runs_images


def for_images(asked: str) -> str:
    """Return the engine for work that needs an image: the one that was asked for, if it will do."""
    return asked if runs_images(asked) else DEFAULT_FOR_IMAGES


def for_building(asked: str) -> str:
    return asked if asked in ENGINES and ENGINES[asked].builds_images else DEFAULT_FOR_IMAGES


def for_repeating(used: str) -> str:
    """Return the engine with which a person can repeat a run."""
    return DEFAULT_FOR_IMAGES if used == STARTED_BY_THE_WORKFLOW else used
