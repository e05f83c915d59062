"""From what was asked for to one job, with every default filled in."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from fa_ci.config.model import Config
from fa_ci.config.packages import Package, Source, Tier
from fa_ci.config.platforms import Platform, TritonPin
from fa_ci.errors import UsageError
from fa_ci.records.result import CHECK_STAGES, SETUP_STAGES, STAGES, StageName
from fa_ci.records.shards import Shard
from fa_ci.records.targets import Target

M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Request:
    """The options of `fa-ci run`, as typed."""

    platform: str
    package: str | None = None
    source: Path | None = None
    ref: str | None = None
    tier: Tier = "quick"
    stages: tuple[StageName, ...] = ()
    archs: tuple[str, ...] = ()
    engine: Literal["auto", "docker", "host"] = "auto"
    device: Literal["auto", "gpu", "emulate"] = "auto"
    triton: str | None = None
    config_file: Path | None = None
    shard: Shard | None = None
    baseline: Path | None = None
    strict: bool = False
    durations: Path | None = None
    image: str | None = None

    def command(self, name: Literal["run", "shell"] = "run") -> str:
        """The command line that makes this request, or opens its environment."""
        words = ["fa-ci", name, "--platform", self.platform]
        options: dict[str, Sequence[object]] = {
            "config": [self.config_file],
            "package": [self.package],
            "source": [self.source],
            "ref": [self.ref],
            "triton": [self.triton],
            "tier": [self.tier] * (self.tier != "quick"),
            "arch": self.archs,
            "stage": self.stages * (name == "run"),
            "shard": [self.shard] * (name == "run"),
            "image": [self.image],
            "engine": [self.engine] * (self.engine != "auto"),
            "device": [self.device] * (self.device != "auto"),
        }
        for option, values in options.items():
            words += [word for value in values if value for word in (f"--{option}", str(value))]
        return shlex.join(words)


@dataclass(frozen=True)
class Job:
    request: Request
    platform_name: str
    platform: Platform
    package_name: str
    package: Package
    targets: tuple[Target, ...]
    stages: tuple[StageName, ...]

    def includes(self, tier: Tier) -> bool:
        return tier == "quick" or self.request.tier == "full"

    @property
    def shard(self) -> Shard:
        return self.request.shard or Shard()

    @property
    def variant(self) -> str:
        """What tells this job from others of its package on its platform."""
        request = self.request
        parts = [target.arch for target in self.targets if request.archs]
        parts += [f"Triton {self.platform.triton}"] * bool(request.triton)
        parts += [f"only {' and '.join(name for name in STAGES if name in request.stages)}"] * bool(request.stages)
        return ", ".join(parts)


def plan(config: Config, request: Request) -> Job:
    platform = pinned(config.platform(request.platform), request.triton)
    package_name = request.package or config.default_package()
    package = config.package(package_name)
    package = package.model_copy(update={"source": _source(package.source, request)})
    targets = tuple(dict.fromkeys(map(config.target, request.archs or platform.archs)))
    for target in targets:
        if platform.vendor not in (target.vendor, "native"):
            raise UsageError(f"--arch {target.arch} does not suit {request.platform}, a {platform.vendor} platform.")
    return Job(request, request.platform, platform, package_name, package, targets, _stages(request.stages))


def pinned(platform: Platform, ref: str | None) -> Platform:
    """`platform` with the Triton of `--triton`. A commit is looked for in the platform's own repository."""
    if ref is None:
        return platform
    pin = parse_pin(ref, platform.triton.repository)
    own = platform.triton
    same = (pin.release, pin.commit) == (own.release, own.commit)
    return platform if same else platform.model_copy(update={"triton": pin})


def parse_pin(ref: str, repository: str) -> TritonPin:
    return _validated(TritonPin, ref, "--triton").model_copy(update={"repository": repository})


def _source(source: Source, request: Request) -> Source:
    if request.source and request.ref:
        raise UsageError("--source and --ref exclude each other. Check the revision out, or drop --source.")
    if request.source:
        return Source.model_validate({"path" if source.path else "folder": request.source.resolve()})
    if request.ref is None:
        return source
    if source.pypi:
        return _validated(Source, {"pypi": f"{source.pypi.partition('==')[0]}=={request.ref}"}, "--ref")
    return _validated(Source, source.model_dump() | {"ref": request.ref}, "--ref")


def _validated(model: type[M], value: object, option: str) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise UsageError(f"{option}: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None


def _stages(asked: tuple[StageName, ...]) -> tuple[StageName, ...]:
    if not asked:
        return STAGES
    checks = tuple(name for name in CHECK_STAGES if name in asked)
    return SETUP_STAGES + checks if checks else SETUP_STAGES[: max(map(SETUP_STAGES.index, asked)) + 1]
