"""The whole configuration, and look-ups by name that suggest what was meant."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import Field

from fa_ci.config.fields import Model, Name, matching, normal_arch
from fa_ci.config.grids import GridRow, Peak
from fa_ci.config.packages import Package
from fa_ci.config.platforms import Platform, TargetSpec
from fa_ci.config.routing import MatrixRow, RunnerRule
from fa_ci.errors import UsageError, suggest
from fa_ci.records.targets import Target

T = TypeVar("T")

VERSION = 1
BUNDLED_KERNELS = "fa-kernels"

ArchName = Annotated[str, matching(r"sm_\d{2,3}|gfx\d{1,2}[0-9a-f]{2}", "a name such as sm_90 or gfx942")]


class Config(Model):
    version: int = VERSION
    targets: dict[ArchName, TargetSpec] = Field(default_factory=dict)
    platforms: dict[Name, Platform] = Field(default_factory=dict)
    packages: dict[Name, Package] = Field(default_factory=dict)
    runners: tuple[RunnerRule, ...] = ()
    matrices: dict[Name, tuple[MatrixRow, ...]] = Field(default_factory=dict)
    grids: dict[Name, tuple[GridRow, ...]] = Field(default_factory=dict)
    peaks: dict[str, Peak] = Field(default_factory=dict)
    _own_packages: tuple[str, ...] = ()
    _own_pins: dict[str, str] = {}  # noqa: RUF012  # pydantic copies it

    def platform(self, name: str) -> Platform:
        return look_up("platform", name, self.platforms)

    def package(self, name: str) -> Package:
        return look_up("package", name, self.packages)

    def grid(self, name: str) -> tuple[GridRow, ...]:
        return look_up("grid", name, self.grids)

    def own_packages(self) -> tuple[str, ...]:
        """Return the user's packages, or else the bundled kernels."""
        return self._own_packages or (BUNDLED_KERNELS,)

    def known_failures_of_exploring(self) -> Path:
        """`fa-ci explore` names no package. It shares the file of the user's first one that has any."""
        files = (self.packages[name].known_failures for name in self.own_packages())
        return next(filter(None, files), Path("known-failures.yaml"))

    def default_package(self) -> str:
        if len(self._own_packages) > 1:
            raise UsageError(f"there are several packages. Name one with --package: {', '.join(self._own_packages)}.")
        return self.own_packages()[0]

    def pin_place(self, platform: str) -> str | None:
        """Return the file and line where the user pins this platform's Triton."""
        return self._own_pins.get(platform)

    def target(self, name: str) -> Target:
        """Look up an architecture, however it is spelled, or a product."""
        products = {_squeeze(product): arch for arch, spec in self.targets.items() for product in spec.products}
        arch = products.get(_squeeze(name), normal_arch(name))
        if arch not in self.targets:
            raise UsageError(f"unknown architecture '{name}'. {suggest(arch, [*self.targets, *products])}")
        return Target(arch=arch, **self.targets[arch].model_dump(exclude={"products"}))

    def known_target(self, arch: str) -> Target | None:
        return self.target(arch) if arch in self.targets else None


def look_up(kind: str, name: str, known: Mapping[str, T]) -> T:
    if name not in known:
        raise UsageError(f"unknown {kind} '{name}'. {suggest(name, known)}")
    return known[name]


def _squeeze(product: str) -> str:
    return re.sub(r"[\s_-]", "", product.lower())
