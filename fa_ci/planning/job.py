"""From what was asked for to one job, with every default filled in."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from fa_ci.config.grids import GridRow, Peak
from fa_ci.config.model import Config, look_up
from fa_ci.config.packages import Package, Source
from fa_ci.config.platforms import Platform, TritonPin
from fa_ci.durations import Duration
from fa_ci.errors import UsageError
from fa_ci.records.problems import Problem
from fa_ci.records.result import CHECK_STAGES, SETUP_STAGES, STAGES, Omission, StageName
from fa_ci.records.shards import Shard
from fa_ci.records.targets import Target
from fa_ci.request import MAX_JOBS, Request, Tier

M = TypeVar("M", bound=BaseModel)

_DEFAULT_GRIDS = {"quick": ("quick",), "full": ("quick", "variants", "varlen", "decode")}


@dataclass(frozen=True)
class Job:
    request: Request
    platform_name: str
    platform: Platform
    package_name: str
    package: Package
    targets: tuple[Target, ...]
    stages: tuple[StageName, ...]
    grids: Mapping[str, tuple[GridRow, ...]]
    peaks: Mapping[str, Peak]
    against: "Job | None" = None  # the other revision or Triton, with which its benchmarks take turns
    base: "Job | None" = None  # on which new failures are tried, if that is not the revision of `--changed`
    omissions: tuple[Omission, ...] = ()  # that are known before it starts
    seconds: float | None = None  # after which it stops, so that it leaves a result before its runner stops it
    only: tuple[str, ...] | None = None  # the tests to run, in place of all

    def problems(self, *, on_gpu: bool) -> list[Problem]:
        default = _DEFAULT_GRIDS[self.request.tier] if on_gpu else ("cpu",)
        rows = [row for name in self.request.grids or self.package.grids or default for row in self.grids[name]]
        return list({problem.id: problem for row in rows for problem in row.problems()}.values())

    @property
    def peers(self) -> list[str] | None:
        """Return the peers to time. None stands for all that the machine has."""
        named = self.request.peers or self.package.peers
        return [name for name in named if name != "none"] if named else None

    @property
    def flags(self) -> dict[str, str]:
        defaults = {name: flag.values[0] for name, flag in self.package.flags.items()}
        return defaults | dict(text.partition("=")[::2] for text in self.request.flags)

    @property
    def settings_digest(self) -> str:
        """Digest the configuration. Paths are left out, because they differ between the runners of one job's shards."""
        platform = self.platform.model_dump(mode="json", exclude={"triton": {"repository"}})
        package = self.package.model_dump(mode="json", exclude={"source", "known_failures"})
        if adapter := self.package.adapter:
            package["api"] = hashlib.sha256(adapter.read_bytes()).hexdigest() if adapter.is_file() else None
        return hashlib.sha256(json.dumps([platform, package], sort_keys=True).encode()).hexdigest()[:16]

    @property
    def budget(self) -> Duration | None:
        asked = self.request.budget or self.package.budget
        return asked if asked and asked.seconds else None

    def at_revision(self, ref: str, option: str) -> "Job":
        package = self.package.model_copy(update={"source": _at_revision(self.package.source, ref, option)})
        return replace(self, package=package, request=replace(self.request, wheels=None, changed=None))

    def includes(self, tier: Tier) -> bool:
        return tier == "quick" or self.request.tier == "full"

    @property
    def shard(self) -> Shard:
        return self.request.shard or Shard()

    @property
    def variant(self) -> str:
        """Return what tells this job from others of its package on its platform."""
        request = self.request
        parts = [target.arch for target in self.targets if request.archs]
        if request.triton:
            parts.append(f"Triton {self.platform.triton}")
        parts += [f"{name}={value}" for name, value in self.flags.items()]
        if request.stages:
            parts.append(f"only {' and '.join(name for name in STAGES if name in request.stages)}")
        if request.grids:
            parts.append(f"grid {' and '.join(request.grids)}")
        return ", ".join(parts)


def resolve(config: Config, request: Request) -> Job:
    platform = pinned(config.platform(request.platform), request.triton)
    package_name = request.package or config.default_package()
    package = config.package(package_name)
    package = package.model_copy(update={"source": _source(package.source, request)})
    targets = tuple(dict.fromkeys(map(config.target, request.archs or platform.archs)))
    for target in targets:
        if platform.vendor not in (target.vendor, "native"):
            raise UsageError(f"--arch {target.arch} does not suit {request.platform}, a {platform.vendor} platform.")
    for name in request.grids:
        config.grid(name)
    for text in request.flags:
        _check_flag(package_name, package, text)
    if request.wheels and not package.wheel:
        raise UsageError(f"--wheels is for a package with `wheel`, and {package_name} has none.")
    if request.jobs is not None and not 1 <= request.jobs <= MAX_JOBS:
        raise UsageError(f"--jobs takes a number from 1 to {MAX_JOBS:,}, not {request.jobs}.")
    if request.changed is not None and (package.source.pypi or not request.changed.strip()):
        raise UsageError("--changed needs a revision, and a source in git. For a release, pass --source DIR.")
    if request.kernels and not (request.kernels / "kernels").is_dir():
        raise UsageError(f"{request.kernels} holds no kernels. `fa-ci build --out DIR --with-kernels` makes them.")
    stages = _stages(request.stages)
    job = Job(
        request=request,
        platform_name=request.platform,
        platform=platform,
        package_name=package_name,
        package=package,
        targets=targets,
        stages=stages,
        grids=config.grids,
        peaks=config.peaks,
    )
    if request.against is None:
        return job
    if "bench" not in stages:
        raise UsageError("--against compares benchmarks. Add --stage bench.")
    return replace(job, against=job.at_revision(request.against, "--against"))


def _check_flag(package_name: str, package: Package, text: str) -> None:
    name, _, value = text.partition("=")
    if not package.flags:
        raise UsageError(f"{package_name} declares no `flags`, so {text} cannot be set.")
    values = look_up("flag", name, package.flags).values
    if value not in values:
        raise UsageError(f"{package_name} has no flag {text}. Write {name}= and one of: {', '.join(values)}.")


def pinned(platform: Platform, ref: str | None) -> Platform:
    """Return `platform` with the Triton of `--triton`. A commit is looked for in the platform's own repository."""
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
    return source if request.ref is None else _at_revision(source, request.ref, "--ref")


def _at_revision(source: Source, ref: str, option: str) -> Source:
    if source.pypi:
        return _validated(Source, {"pypi": f"{source.pypi.partition('==')[0]}=={ref}"}, option)
    return _validated(Source, source.model_dump() | {"ref": ref}, option)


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
