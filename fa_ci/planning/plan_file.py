"""The contents of `plan.json`: the jobs of one workflow run, and where each runs."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from fa_ci import engine_table
from fa_ci.records.result import StageName
from fa_ci.records.shards import Shard
from fa_ci.request import EngineChoice, Request, Tier, declared

FORMAT = 1
FILE = "plan.json"
BASELINE = "baseline"  # the folder beside it that holds the base's results
_OWN_FIELDS = (
    *("platform", "package", "archs", "triton", "tier", "stages", "shard"),
    *("engine", "device", "source", "ref", "grids", "flags"),
)
_REQUEST = TypeAdapter(Request)


@dataclass(frozen=True)
class PlannedJob:
    id: str
    name: str
    labels: list[str]
    timeout_minutes: int
    command: str
    variant: str
    platform: str
    package: str
    archs: tuple[str, ...]
    triton: str | None
    tier: Tier
    stages: tuple[StageName, ...]
    shard: str
    engine: EngineChoice
    device: Literal["auto", "gpu", "emulate"]
    source: str | None
    ref: str | None
    grids: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    submodules: bool = False  # the checkout needs them
    build: str | None = None  # the id of the build whose image it runs in
    prebuilt: bool = False  # that build also makes the package's wheels
    registry: str | None = None
    autoscaled: bool = False
    image: str | None = None  # the platform's base image
    container_options: str = ""  # where the workflow starts the job in that image, or in the one that was built
    sbatch: tuple[str, ...] = ()  # the options of its rule, for `fa-ci submit`
    needs_history: bool = False  # it may try its failures on an earlier commit
    kernels_from: str | None = None  # the folder beside the plan in which a build leaves its compiled kernels
    options: dict[str, Any] = field(default_factory=dict)  # those of its request that have no field here

    @classmethod
    def of(cls, request: Request, **more: Any) -> "PlannedJob":
        asked = {each.field: getattr(request, each.field) for each in declared()}
        asked |= {"shard": str(request.shard or Shard()), "source": request.source and str(request.source)}
        stored = _REQUEST.dump_python(
            replace(request, shard=None, config_file=None), mode="json", exclude_defaults=True
        )
        others = {name: value for name, value in stored.items() if name not in _OWN_FIELDS}
        return cls(**{name: asked[name] for name in _OWN_FIELDS} | more, command=request.command(), options=others)

    def request(self, config_file: Path | None) -> Request:
        shard = Shard.parse(self.shard)
        own = {name: getattr(self, name) for name in _OWN_FIELDS} | {"shard": None}
        request = _REQUEST.validate_python(own | self.options)
        return replace(request, shard=shard if shard.count > 1 else None, config_file=config_file)


@dataclass(frozen=True)
class PlannedBuild:
    id: str
    name: str
    labels: list[str]
    platform: str
    triton: str | None
    registry: str  # empty if it makes only wheels, in the base image
    autoscaled: bool = False
    wheels_for: str | None = None  # the id of a job whose package it also builds
    ref: str | None = None
    submodules: bool = False
    archs: tuple[str, ...] = ()  # of all the jobs that use its wheels
    engine: EngineChoice = engine_table.DEFAULT_FOR_IMAGES
    timeout_minutes: int = 360
    kernels_for: tuple[str, ...] = ()  # the ids of the jobs whose kernels it also compiles
    image: str | None = None  # the platform's base image


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str


@dataclass
class Plan:
    format: int
    repository: str
    matrix: str
    series: str  # the name that runs share if one can be the baseline of another
    jobs: list[PlannedJob] = field(default_factory=list)
    builds: list[PlannedBuild] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    config_file: str | None = None
    is_trial: bool = False  # its results are no baseline: a pull request, or a choice of platforms
    gates_a_merge: bool = False
    pull_request: int | None = None
    head_commit: str | None = None
    baseline_is_base: bool = False  # only then can it excuse a failure

    @property
    def config_path(self) -> Path | None:
        return Path(self.config_file) if self.config_file else None

    @property
    def remarks(self) -> list[str]:
        return self.notes + [f"Not started: {each.name}: {each.reason}." for each in self.skipped]

    @property
    def is_idle(self) -> bool:
        """Say whether it has nothing to start, and no merge waits for its verdict."""
        return not self.jobs and not self.gates_a_merge
