"""Makes `torch.version` name the platform's ROCm or CUDA. Builds and packages choose their branch by it."""

from typing import Any

# Reported where no platform names a version, and the torch at hand is not built for the vendor.
_DEFAULT_VERSIONS = {"rocm": "7.2", "cuda": "12.8"}


def show(torch: Any, vendor: str, of_platform: str | None) -> None:
    """The image's own torch knows the version to more digits."""
    key = "hip" if vendor == "rocm" else "cuda"
    version = getattr(torch.version, key)
    if not version or (of_platform and version.split(".")[:2] != of_platform.split(".")[:2]):
        parts = (of_platform or _DEFAULT_VERSIONS[vendor]).split(".")
        version = ".".join([*parts, "0"][:3] if vendor == "rocm" else parts[:2])
    torch.version.hip = torch.version.cuda = None
    setattr(torch.version, key, version)
