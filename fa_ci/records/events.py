"""What the worker tells the host while a command runs."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from fa_ci.records.findings import Layout
from fa_ci.records.messages import Message
from fa_ci.records.result import CaseStatus, CodeCheck, Evidence, Exploration, Finding, Kernel, Why


@dataclass
class Event(Message):
    """The base of all that follows."""


E = TypeVar("E", bound=Event)


def of_kind(kind: type[E], events: Iterable[Event]) -> list[E]:
    return [event for event in events if isinstance(event, kind)]


@dataclass
class WorkerFault(Event):
    """fa-ci's own code failed, for example on a release of Triton that it does not know."""

    message: str


@dataclass
class BadAdapter(Event):
    """The user's adapter is not as fa-ci needs it, which says nothing about the package."""

    message: str


@dataclass
class OutOfMemory(Event):
    """The host has refused an allocation, which says nothing about the package either."""

    what: str  # the test or the program


@dataclass
class GapMet(Event):
    """Emulation has refused something. The program may catch the error."""

    gap: str
    has_stopped: bool = False  # the error has ended a process


def _as_evidence(items: list[Any]) -> list[Evidence]:
    return [Evidence(**each) if isinstance(each, dict) else each for each in items]  # as it comes from JSON


# From test runners.


@dataclass
class PytestStarted(Event):
    """One of the command's calls of pytest has started. They are numbered from 1."""

    call: int


@dataclass
class PytestEnded(Event):
    """It has come to the end of its session."""

    call: int
    code: int


@dataclass
class Collected(Event):
    """These tests are going to run. Under a budget that is not known beforehand, so they are only counted."""

    ids: list[str]
    candidates: int = 0


@dataclass
class LeftOut(Event):
    """These tests are not going to run, or have been stopped. That is no failure."""

    ids: list[str]
    why: Why


@dataclass
class Split(Event):
    """The runner has split its tests among the shards. All shards must arrive at the same digest."""

    digest: str
    elsewhere: list[str]  # the tests that went to other shards


@dataclass
class Started(Event):
    """A test has started. If the process dies before it has finished, that test is to blame."""

    id: str
    time: float


@dataclass
class Finished(Event):
    """A test has ended."""

    id: str
    status: CaseStatus
    seconds: float
    message: str = ""
    source: str = ""
    needs_gpu: str = ""
    passed_on_rerun: bool = False  # a plugin of the runner tried it again
    errors: dict[str, float] = field(default_factory=dict)  # as in `result.Case`
    plain_errors: dict[str, float] = field(default_factory=dict)
    evidence: list[Evidence] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.evidence = _as_evidence(self.evidence)

    @property
    def has_compared_values(self) -> bool:
        return self.status == "passed" or self.passed_on_rerun or any(each.measures for each in self.evidence)


@dataclass
class Retried(Event):
    """A failed test has had its second try, in a fresh process."""

    id: str
    status: CaseStatus | None  # None: there was no time for one, or there were too many
    evidence: list[Evidence] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.evidence = _as_evidence(self.evidence)


@dataclass
class Cleared(Event):
    """A test has failed only because fa-ci ran it out of its order, or beside others. Without that it has passed."""

    id: str


@dataclass
class Explored(Event):
    """More variations have been tried, or left."""

    more: Exploration

    def __post_init__(self) -> None:
        if isinstance(self.more, dict):  # as it comes from JSON
            self.more = Exploration(**self.more)


@dataclass
class Stopped(Event):
    """A test is no longer running. One that was left out or only tried for fa-ci's own ends is never `Finished`."""

    id: str


@dataclass
class ConventionChosen(Event):
    """The conformance suite calls the package in this way."""

    api: str


@dataclass
class Substituted(Event):
    """A conformance case was refused, and the package accepts it in another form."""

    id: str
    by: str


@dataclass
class Shrunk(Event):
    """A smaller conformance case fails too."""

    id: str
    smallest: str
    message: str


# From a program whose kernels are compiled and not run.


@dataclass
class Compiled(Event):
    """One configuration of a kernel has been compiled, or has failed to be."""

    key: str  # the same for the same configuration, in every process
    kernel: Kernel

    def __post_init__(self) -> None:
        if isinstance(self.kernel, dict):  # as it comes from JSON
            self.kernel = Kernel(**self.kernel)


@dataclass
class Compiling(Event):
    """Several configurations of a kernel are being compiled at once."""

    kernel: str
    done: int
    total: int


@dataclass
class StoppedEarly(Event):
    """A test or a program stopped, for a reason that is no fault of the package's."""

    what: str | None  # None stands for the whole program
    why: str


@dataclass
class Unseen(Event):
    """The program has kernels that fa-ci could not see."""

    what: str
    why: str
    is_harmless: bool = False  # a GPU would get no kernel from it either


@dataclass
class Raised(Event):
    """A program ended on an exception that is the package's fault."""

    message: str


# From the reader of compiled extensions.


@dataclass
class BinaryKernel:
    signature: str
    arch: str
    registers: int
    spills: int
    static_shared_bytes: int


@dataclass
class LibraryRead(Event):
    """A library holds machine code and PTX for these architectures."""

    path: str
    code: list[str] = field(default_factory=list)
    ptx: list[str] = field(default_factory=list)
    kernels: list[BinaryKernel] = field(default_factory=list)
    error: str = ""

    def __post_init__(self) -> None:
        self.kernels = [BinaryKernel(**each) if isinstance(each, dict) else each for each in self.kernels]


# From the sanitizer.


@dataclass
class Found(Event):
    """A launch has a fault."""

    finding: Finding

    def __post_init__(self) -> None:
        if isinstance(self.finding, dict):  # as it comes from JSON
            self.finding = Finding(**self.finding)
            self.finding.evidence = _as_evidence(self.finding.evidence)


@dataclass
class Launched(Event):
    """A kernel has been launched. It is told once for each test, and again when it does something new there."""

    test: str
    kernel: str
    source: str
    files: list[str] = field(default_factory=list)  # on the way to the launch
    has_run: bool = False  # to its end
    specialisation: str = ""  # a digest
    unrun_lines: dict[str, list[int]] = field(default_factory=dict)  # as in `Coverage`

    @property
    def marks(self) -> list[str]:
        """Name the branches that it took, and its specialisation."""
        branches = zlib.crc32(repr(sorted(self.unrun_lines.items())).encode())
        return [f"{self.kernel} b{branches:x}", f"{self.kernel} s{self.specialisation}"] if self.specialisation else []


@dataclass
class Tuned(Event):
    """An autotuned kernel has run. The last three fields are those of `Coverage`."""

    kernel: str
    source: str
    configurations: int
    checked: list[int]
    unchecked: list[str]


@dataclass
class CodeChecked(Event):
    """The compiled code of a configuration has run beside its source, or cannot."""

    check: CodeCheck

    def __post_init__(self) -> None:
        if isinstance(self.check, dict):  # as it comes from JSON
            self.check = CodeCheck(**self.check)


@dataclass
class LaunchedOnGpu(Event):
    """A kernel is about to run under compute-sanitizer, which knows addresses and no names."""

    kernel: str
    file: str
    test: str
    log_size: int  # how much the tool had written by then
    tensors: list[Layout]

    def __post_init__(self) -> None:
        self.tensors = [Layout(**each) if isinstance(each, dict) else each for each in self.tensors]


# From benchmarks.


@dataclass
class LaunchedOnTheCpu(Event):
    """The benchmark launched a kernel that would be emulated, so its times say nothing."""


@dataclass
class TableDeclared(Event):
    """The program has declared a `perf_report` table."""

    title: str
    keys: int  # how many of the first columns are keys
    label: str


# From the probe of an environment.


@dataclass
class Surveyed(Event):
    """This is what is installed."""

    survey: str  # a `records.survey.Survey` as JSON


@dataclass
class Loading(Event):
    """The probe is about to load something that could take the process down."""

    name: str
    part_of: Literal["machine", "triton", "package"] = "machine"


@dataclass
class Imported(Event):
    """The probe has tried to import numpy, torch or Triton."""

    name: str
    version: str | None = None
    places: list[str] = field(default_factory=list)
    error: str | None = None
    needs_gpu: str | None = None  # the gap of emulation that caused the error
    origin: str | None = None
    shadows: str | None = None  # the folder that it should have come from, if it came from `origin` instead


@dataclass
class PackageImported(Imported):
    """The same for the package's module."""


@dataclass
class GpuProbed(Event):
    """The probe has tried to use the GPU."""

    name: str | None = None
    arch: str | None = None
    error: str | None = None


@dataclass
class SelfTested(Event):
    """Triton has taken its known-answer test, on the GPU or emulated."""

    fault: str | None
    is_the_machines: bool = False  # the executor cannot be built, or torch cannot be adapted, so no kernel has run


@dataclass
class ProbeDone(Event):
    """The probe has come to its end."""
