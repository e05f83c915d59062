"""Chooses, for a new project, the platforms whose Triton and torch meet its requirements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from fa_ci.config.platforms import Platform
from fa_ci.records.survey import TRITON_DISTRIBUTIONS


@dataclass(frozen=True)
class Choice:
    """One vendor's platforms."""

    platforms: list[str]  # newest first
    triton: str | None = None  # the release to pin instead, where no platform's own will do
    warning: str | None = None


def choose(platforms: Mapping[str, Platform], vendor: str, wanted: Sequence[Requirement]) -> Choice:
    torch, triton = _limits(wanted, {"torch"}), _limits(wanted, set(TRITON_DISTRIBUTIONS))
    # One with a single architecture was made for one job, and is no start for a project.
    general = {name: each for name, each in platforms.items() if each.vendor == vendor and len(each.archs) > 1}
    newest_first = sorted(general, key=lambda name: Version(general[name].rocm_or_cuda or "0"), reverse=True)
    with_torch = [name for name in newest_first if _meets(general[name].torch, torch)]
    warning = None
    if not with_torch:
        with_torch = newest_first[:1]
        warning = f"No {vendor} platform has torch{torch}. Give {with_torch[0]} an `image` that has."
    if suiting := [name for name in with_torch if _meets(_triton_of(general[name]), triton)]:
        return Choice(suiting, warning=warning)
    named = [each.version.removesuffix(".*") for each in triton]
    release = next((each for each in named if _meets(each, triton) and Version(each).major >= 3), None)
    if release is None:
        warning = f"No {vendor} platform has triton{triton}. Give {with_torch[0]} a `triton` of 3.0 or later that does."
    return Choice(with_torch[:1], triton=release, warning=warning)


def _limits(wanted: Sequence[Requirement], names: set[str]) -> SpecifierSet:
    limits = SpecifierSet()
    for each in wanted:
        applies = each.marker is None or each.marker.evaluate({"sys_platform": "linux", "platform_system": "Linux"})
        if canonicalize_name(each.name) in names and applies:
            limits &= each.specifier
    return limits


def _triton_of(platform: Platform) -> str | None:
    return platform.triton.stand_in or platform.triton.release


def _meets(version: str | None, limits: SpecifierSet) -> bool:
    return version is not None and limits.contains(version, prereleases=True)
