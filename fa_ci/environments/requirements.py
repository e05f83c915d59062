"""What must be installed beside torch and Triton, and at which versions."""

import os

from packaging.version import Version

from fa_ci.errors import InfrastructureError
from fa_ci.records.survey import Survey

# Installed only where there is no torch, by the newest Python 3 that each has wheels for.
TORCH_RELEASES = {14: "2.13.0", 15: "2.16.0"}
# With the newest release that fa-ci installs of each. So a layer that is built later holds the same as a cached one.
TOOLS = {
    "filelock": "4.7.0",
    "numpy": "2.4.6",
    "packaging": "26.4",
    "pytest": "9.2.0",
    "setuptools": "84.2.1",
    "wheel": "0.48.0",
}


def tools(survey: Survey) -> list[str]:
    """Return the requirements for the tools. One that the Python already has stays as it is."""
    return ["pytest>=7", *(name if survey.find(name) else f"{name}<={newest}" for name, newest in TOOLS.items())]


def require_torch_for(python: str) -> str:
    for newest, release in TORCH_RELEASES.items():
        if _before(python, (3, newest + 1)):
            return release
    raise InfrastructureError(
        f"fa-ci knows no torch with wheels for Python {python}. Install one, or use Python 3.10 to 3.{newest}."
    )


def torch_arguments(release: str) -> list[str]:
    index = torch_index()
    return [f"torch=={release}", *(["--index-url", index] if index else [])]


def torch_index() -> str | None:
    return os.environ.get("FA_CI_TORCH_INDEX") or None


def limits(torch: str | None) -> list[str]:
    """Return upper bounds that torch needs and does not declare."""
    bounds = []
    if _before(torch, (2, 3)):
        bounds.append("numpy<2")  # torch fails to load numpy 2
    if _before(torch, (2, 2)):
        bounds.append("setuptools<70")  # torch.utils.cpp_extension imports pkg_resources.packaging
    return bounds


def limits_of(survey: Survey) -> list[str]:
    return limits(survey.torch.version if survey.torch else None)


def _before(version: str | None, release: tuple[int, int]) -> bool:
    return version is not None and Version(version).release[:2] < release
