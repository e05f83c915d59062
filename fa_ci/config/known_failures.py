"""The file that a package's `known_failures` names."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, FiniteFloat, model_validator

from fa_ci.config import load, nodes
from fa_ci.config.fields import GitRef, Model, matching
from fa_ci.records.findings import KINDS
from fa_ci.records.result import Device, Evidence, Result
from fa_ci.request import Tier

MAX_BYTES = 16 << 20
KEYS_OF_EVIDENCE = ("part", "function", "statement", "evidence")


class KnownFailure(Model):
    """One accepted failure. Of the keys from `package` to `triton`, one that is left out matches every run."""

    package: str | None = None
    platform: str | None = None
    device: Device | None = None
    arch: str | None = None
    flags: str | None = None
    triton: str | None = None  # as `--triton` named it
    stage: Literal["compile", "test"] = "test"
    tier: Tier = "quick"  # of the run that showed it; a run of a lower tier cannot say that it is gone
    suite: str | None = None
    test: str | None = None
    kernel: str | None = None
    finding: str | None = None  # the kind of a finding of the sanitizer
    settings: str | None = None
    fails: Annotated[str, matching(r".*\S.*", "how it fails")]
    part: str = ""
    function: str = ""
    statement: str = ""
    evidence: dict[str, FiniteFloat] = Field(default_factory=dict)
    reason: Annotated[str, matching(r".*\S.*", "a reason")]

    @model_validator(mode="after")
    def _names_one_thing(self) -> "KnownFailure":
        if (self.test is None) == (self.kernel is None):
            raise ValueError("give either `test` or `kernel`")
        if self.finding and self.finding not in KINDS:
            raise ValueError(f"`finding` is one of {', '.join(KINDS)}")
        return self

    @property
    def seen(self) -> Evidence:
        return Evidence(self.fails, self.part, self.function, self.statement, self.evidence)

    def with_evidence(self, seen: Evidence) -> "KnownFailure":
        places = {"part": seen.part, "function": seen.function, "statement": seen.statement}
        measures = {name: float(value) for name, value in seen.measures.items()}
        return self.model_copy(update={"fails": seen.cause, "evidence": measures, **places})

    @property
    def subject(self) -> tuple[str | None, ...]:
        """Return what fails and where, without how."""
        where = (self.package, self.platform, self.device, self.arch, self.flags, self.triton, self.stage, self.suite)
        return (*where, self.test, self.kernel, self.finding, self.settings, self.part)

    @property
    def name(self) -> str:
        if self.finding:
            return f"{self.kernel}: {self.fails}"
        if self.kernel:
            return " ".join(filter(None, [self.kernel, self.settings, self.arch and f"on {self.arch}"]))
        return f"{self.test}, while compiling" if self.stage == "compile" else str(self.test)


class Base(Model):
    """A revision at which a partial run was accepted. That run had no time to meet all the faults that it has."""

    package: str
    platform: str
    triton: str
    torch: str
    revision: GitRef

    @classmethod
    def of(cls, result: Result, revision: str) -> "Base":
        found = result.environment
        triton = found.triton_commit or found.triton
        return cls(
            package=result.package,
            platform=result.platform,
            triton=str(triton),
            torch=str(found.torch),
            revision=revision,
        )


class _File(Model):
    version: int = 1
    bases: tuple[Base, ...] = ()
    failures: tuple[KnownFailure, ...] = ()


def read(file: Path | None) -> list[KnownFailure]:
    """Return the entries. A file that `fa-ci accept` has not written yet has none."""
    return list(_read(file).failures)


def read_bases(file: Path | None) -> list[Base]:
    return list(_read(file).bases)


def _read(file: Path | None) -> _File:
    if file is None or not file.exists():
        return _File()
    root = nodes.read(file, MAX_BYTES, expected="`version:` and `failures:`. `fa-ci accept` writes this file")
    load.check_version(root)
    return load.validate(_File, root)
