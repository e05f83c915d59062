"""What is checked: source, install command, environment, test suites and benchmarks."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from fa_ci.config import units
from fa_ci.config.fields import (
    Command,
    FlagValue,
    GitRef,
    GitUrl,
    Many,
    Model,
    Name,
    PipRequirement,
    Seconds,
    Size,
    VariableName,
    Variables,
    in_bytes,
    matching,
    off_or_text,
    switch_or_text,
)
from fa_ci.config.timeouts import Timeouts
from fa_ci.durations import Duration
from fa_ci.errors import UsageError, suggest
from fa_ci.records import apis
from fa_ci.records.conformance import FEATURES, SUITE
from fa_ci.records.result import MIN_EFFECT
from fa_ci.request import PeerOrNone, Tier

CommandOrOff = Annotated[Literal[False] | Command | None, BeforeValidator(off_or_text)]


def known_feature(name: str) -> str:
    if name not in (*FEATURES, "all"):
        raise ValueError(f"unknown feature '{name}'. {suggest(name, FEATURES).rstrip('.')}")
    return name


def known_api(text: str) -> str:
    if text not in apis.BUNDLED and not text.endswith(".py"):
        advice = suggest(text, apis.BUNDLED).rstrip(".")
        raise ValueError(f"'{text}' is neither a bundled convention nor an adapter's .py file. {advice}")
    return text


def _enough_for_a_compiler(size: str) -> str:
    if in_bytes(size) < 1 << 20:
        raise ValueError(f"expected a size such as 9g, not '{size}'")
    return size


class Source(Model):
    folder: Path | None = None  # built and installed
    path: Path | None = None  # imported with no build
    git: GitUrl | None = None
    pypi: Annotated[str, matching(r"\w[\w.-]*==\w[\w.+!-]*", "name==version")] | None = None
    ref: GitRef | None = None
    submodules: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if isinstance(value, str) and ":" in value.partition("/")[0]:
            raise ValueError(f"'{value}' is no folder. For a repository write {{git: URL, ref: REF}}")
        return {"folder": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_kind(self) -> "Source":
        if sum(kind is not None for kind in (self.folder, self.path, self.git, self.pypi)) != 1:
            raise ValueError("give a folder, or exactly one of `git`, `pypi` and `path`")
        if self.pypi and (self.ref or self.submodules):
            raise ValueError("`ref` and `submodules` do not go with `pypi`")
        return self

    @property
    def local(self) -> Path | None:
        return self.folder or self.path

    def __str__(self) -> str:
        place = str(self.local or self.git or self.pypi)
        return f"{place} at {self.ref}" if self.ref else place


class _Runnable(Model):
    run: Command  # The command
    tier: Tier = "quick"  # `full` leaves it out of the quick tier

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"run": value} if isinstance(value, str) else value


class Suite(_Runnable):
    emulate: CommandOrOff = None  # A smaller command for emulation, or `false` for none
    ignore: Many[str] = ()  # Files and folders that pytest is not to collect
    junit: str | None = None  # The JUnit file that a runner other than pytest writes
    timeout: Seconds = 600  # Seconds for one test


class Bench(_Runnable):
    parser: Literal["triton", "flash-attn", "json"] | None = None  # `triton`, `flash-attn` or `json`
    unit: str | None = None  # In place of the output's own label
    higher_is_better: bool | None = None  # For a unit that is no time or rate
    repeat: int = Field(default=1, ge=1, le=1000)  # Samples. A verdict needs three
    peers: Many[str] = ()  # The back ends in its output that are not the package's

    @model_validator(mode="after")
    def _has_a_direction(self) -> "Bench":
        if self.unit and self.higher_is_better is None and units.higher_is_better(self.unit) is None:
            raise ValueError(f"'{self.unit}' is no time or rate that fa-ci knows. Add `higher_is_better`")
        if self.higher_is_better is not None and not self.unit:
            raise ValueError("`higher_is_better` needs `unit`")
        return self

    @property
    def is_higher_better(self) -> bool:
        stated = self.higher_is_better
        return bool(units.higher_is_better(self.unit or "")) if stated is None else stated


class Flag(Model):
    """A variable that the build reads."""

    values: Many[FlagValue] = Field(min_length=1)  # the first is the default
    probe: Command  # prints the value that is in effect, as its last line


class Package(Model):
    extends: str | None = None  # Another package to start from
    description: str = ""  # A note for readers
    # A folder to build, `{git: URL, ref: REF, submodules: true}`, `{pypi: name==version}`, or `{path: DIR}`, unbuilt
    source: Source
    requires: Many[PipRequirement] = ()  # pip requirements, which cannot move torch or Triton
    install: CommandOrOff = None  # In place of `pip install --no-build-isolation --no-deps .`; `false` for none
    # `true`, or a command that leaves wheels in `$FA_CI_WHEELS`
    wheel: Annotated[Literal[True, False] | Command, BeforeValidator(switch_or_text)] = False
    # Variables that the build reads, each with `values` and a `probe`
    flags: dict[VariableName, Flag] = Field(default_factory=dict)
    job_memory: Annotated[Size, AfterValidator(_enough_for_a_compiler)] = "4g"  # For one job of the build
    # The name to import
    module: Annotated[str, matching(r"[^\W\d]\w*(\.[^\W\d]\w*)*", "an importable name")] | None = None
    # `flash-attn`, `flash-attn-3`, `flash-attn-4`, `sdpa` or an adapter's file
    api: Annotated[str, AfterValidator(known_api), Field(examples=[*apis.BUNDLED, "adapter.py"])] | None = None
    precision: apis.Precision | None = None  # `int8` or `fp8`, for quantised arithmetic
    required: Many[Annotated[str, AfterValidator(known_feature)]] = ()  # Features that must be there, or `all`
    unsupported: Many[Annotated[str, AfterValidator(known_feature)]] = ()  # Features that are not to be tried
    env: Variables = Field(default_factory=dict)  # Variables for every stage. They win over the platform's
    gpus: int = Field(default=1, ge=1, le=64)  # How many a run takes
    timeouts: Timeouts = Field(default_factory=Timeouts)  # Seconds for each stage, and for the `queue` for a GPU
    compile: Many[Command] = ()  # Commands whose launches are compiled. `tests` stands for the suites
    tests: dict[Name, Suite] = Field(default_factory=dict)  # Suites by name: a command, or a map
    budget: Duration | None = None  # The time for compiling and testing, such as `5m`
    explore: bool = False  # `true` also runs the tests on inputs that they do not list
    flaky: Literal["block", "allow"] = "block"  # `allow` excuses a test that passes its second try
    sanitize: bool = True  # `false` turns the sanitizer off
    known_failures: Path | None = None  # The file of accepted failures
    benches: dict[Name, Bench] = Field(default_factory=dict)  # Benchmarks by name: a command, or a map
    grids: Many[str] = ()  # The microbenchmark's cases
    peers: Many[PeerOrNone] = ()  # The back ends to time beside it
    min_effect: float = Field(default=MIN_EFFECT, ge=0.001, le=1)  # The least change of speed that counts

    @field_validator("compile", mode="before")
    @classmethod
    def _compile_forms(cls, value: Any) -> Any:
        if isinstance(value, dict):  # commands by name, as `tests` has them
            return list(value.values())
        switched_on = switch_or_text(value) is True or str(value).lower() == "tests"
        return "tests" if switched_on else off_or_text(value) or ()

    @model_validator(mode="after")
    def _api_needs_module(self) -> "Package":
        if self.api and not self.module:
            raise ValueError("`api` needs `module`, the name to import")
        if self.precision and not self.api:
            raise ValueError("`precision` is for the built-in checks, which `api` turns on")
        if self.api and SUITE in self.tests:
            raise ValueError(f"with `api`, the built-in suite is named '{SUITE}'. Give yours another name")
        return self

    @model_validator(mode="after")
    def _flags_need_a_build(self) -> "Package":
        if self.wheel and self.install is False:
            raise ValueError("`wheel` does not go with `install: false`")
        if self.flags and not self.is_built:
            raise ValueError("`flags` need a build. A switch that is read at run time belongs under `env`")
        if both := sorted(self.flags.keys() & self.env.keys()):
            raise ValueError(f"{both[0]} is under both `flags` and `env`")
        return self

    @property
    def convention(self) -> str | None:
        return apis.name_of(self.api) if self.api else None

    @property
    def adapter(self) -> Path | None:
        return Path(self.api) if self.api and self.convention == apis.ADAPTER else None

    def check_adapter(self) -> None:
        if self.adapter and not self.adapter.is_file():
            raise UsageError(f"`api` names the adapter {self.adapter}, and there is no such file.")

    @property
    def replaces_torch(self) -> bool:
        return (self.module or "").partition(".")[0] == "torch"

    @property
    def is_built(self) -> bool:
        """Say whether it is installed. If not, the source is put on `PYTHONPATH` as it is."""
        return bool(self.install or self.wheel) or (self.install is None and self.source.path is None)
