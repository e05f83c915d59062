"""What each release of Triton needs of the Python, the ROCm and NVIDIA's driver that load it."""

from collections.abc import Iterator
from dataclasses import dataclass

from packaging.version import Version

from fa_ci.errors import UsageError
from fa_ci.records.targets import Target

Release = tuple[int, ...]


@dataclass(frozen=True)
class Needs:
    release: str  # the last of its series
    pythons: tuple[Release, Release]  # the oldest and the newest that it has wheels for
    rocm: Release = ()
    driver: Release = ()


# From 3.5, AMD's launcher asks for hipGetProcAddress, which ROCm exports from 6.2. 3.9 assembles with CUDA 13's ptxas.
SERIES = (
    Needs("3.0.0", ((3, 8), (3, 12))),
    Needs("3.1.0", ((3, 8), (3, 12))),
    Needs("3.2.0", ((3, 9), (3, 13))),
    Needs("3.3.1", ((3, 9), (3, 13))),
    Needs("3.4.0", ((3, 9), (3, 13))),
    Needs("3.5.1", ((3, 10), (3, 14)), rocm=(6, 2)),
    Needs("3.6.0", ((3, 10), (3, 14)), rocm=(6, 2)),
    Needs("3.7.1", ((3, 10), (3, 14)), rocm=(6, 2)),
    Needs("3.8.0", ((3, 10), (3, 14)), rocm=(6, 2)),
    Needs("3.9.0", ((3, 11), (3, 15)), rocm=(6, 2), driver=(580,)),
)


def of(release: str) -> Needs:
    """A later release is taken to need what the newest known one does, and to have wheels for any later Python."""
    own = next((each for each in SERIES if _series(each.release) == _series(release)), None)
    return own or Needs(release, (SERIES[-1].pythons[0], (4,)), SERIES[-1].rocm, SERIES[-1].driver)


def has_wheels(release: str, python: str) -> bool:
    oldest, newest = of(release).pythons
    return oldest <= _series(python) <= newest


def knows(release: str, target: Target) -> bool:
    return _series(target.first_triton) <= _series(release) <= _series(target.last_triton or release)


def nearest_with_wheels(release: str, python: str) -> str | None:
    usable = [each.release for each in SERIES if has_wheels(each.release, python)]
    return min(usable, key=lambda each: abs(_series(each)[1] - _series(release)[1]), default=None)


def require(release: str, platform: str, *, python: str | None, rocm: str | None, driver: str | None) -> None:
    """Refuse a release that the platform cannot load. What is None is not known, or does not apply."""

    def lacks(needs: Needs) -> Iterator[str]:
        if python and not has_wheels(needs.release, python):
            yield f"has no wheel for its Python {python}"
        if rocm and _series(rocm) < needs.rocm:
            yield f"needs ROCm {in_words(needs.rocm)}, and it has {rocm}"
        if driver and _series(driver) < needs.driver:
            yield f"needs NVIDIA's driver {in_words(needs.driver)}, and this machine has {driver}"

    if reasons := list(lacks(of(release))):
        newest = next((each.release for each in reversed(SERIES) if not any(lacks(each))), None)
        advice = f"The newest that it can load is {newest}." if newest else "It can load none that fa-ci knows."
        raise UsageError(f"{platform} cannot load Triton {release}, which {' and '.join(reasons)}. {advice}")


def in_words(release: Release) -> str:
    return ".".join(map(str, release))


def _series(version: str) -> Release:
    return Version(version).release[:2]
