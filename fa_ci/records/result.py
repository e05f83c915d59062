"""The contents of `result.json`. Every field added after format 1's first release needs a default."""

from dataclasses import dataclass, field
from typing import Literal

FORMAT = 1
MIN_EFFECT = 0.02  # the least change of speed that counts
IN_TURNS = "timed in turns"  # ends `compared_with` if the base was run too

StageName = Literal["image", "install", "verify", "compile", "test", "bench"]
SETUP_STAGES: tuple[StageName, ...] = ("image", "install", "verify")
CHECK_STAGES: tuple[StageName, ...] = ("compile", "test", "bench")
STAGES = SETUP_STAGES + CHECK_STAGES

Verdict = Literal["passed", "failed", "error"]
Device = Literal["gpu", "cpu", "emulated"]
StageStatus = Literal["passed", "failed", "error", "skipped"]
CaseStatus = Literal["passed", "failed", "crashed", "timeout", "unsupported", "skipped", "not-run"]
Triage = Literal["new", "flaky", "already-broken"]
Severity = Literal["error", "warning"]
KernelStatus = Literal["fits", "overflows", "error"]
# Why a partial run left something out: the change cannot reach it, the time was up, it took too long or too much
# memory, it is a configuration of an autotuner for which there was no time, or the change had failed other tests.
Why = Literal["unchanged", "budget", "slow", "large", "configuration", "failing"]
NEVER_HAD_A_TURN: tuple[Why, ...] = ("budget", "failing")
# unfit: it does not compile or fit. idle: its launches wrote nothing. undefined: they have no one right result.
CodeOutcome = Literal["ran", "no-time", "gap", "unfit", "too-large", "idle", "undefined"]
# `reports.left_out` words each of these. Stored results hold them, so none is ever removed.
OmissionKind = Literal[
    "image-unused", "settings-unapplied", "stand-in", "other-vendor", "other-arch", "releases-from-cache",
    "commit-from-cache", "only-compiled", "no-triton", "skipped-compiling", "extension-fit", "only-ptx",
    "library-lacks-code", "emulated", "suite-in-full-tier", "suite-needs-gpu", "suite-cut-down", "empty-call",
    "exit-code-excused", "not-retried", "process-unseen", "sanitizer-off", "tools-unused", "only-emulation-checks",
    "no-baseline", "thin-baseline", "bench-emulated", "peer-missing", "base-untimed", "base-has-none", "not-compared",
    "no-history", "files-ignored", "disturbed", "base-unusable", "base-unknown", "not-compiled-ahead",
    "values-of-compiled-code", "compiled-code-unknown",
]  # fmt: skip

BROKEN: tuple[CaseStatus, ...] = ("failed", "crashed", "timeout")
SAME_IN_ALL_SHARDS = {"shards": "same"}  # marks a list of a result that merging does not join


@dataclass
class Clocks:
    """Of a GPU while it was being timed, in MHz."""

    lowest: int
    median: int
    highest: int
    memory: int
    throttled: dict[str, float] | None = None  # the share of readings by cause; None: the GPU does not say


@dataclass
class Environment:
    """Measured in the run, never copied from the configuration. None: there is none, or the run ended first."""

    python: str | None = None
    torch: str | None = None
    numpy: str | None = None
    triton: str | None = None
    triton_commit: str | None = None
    triton_stands_in_for: str | None = None
    gpu: str | None = None
    gpu_arch: str | None = None
    gpu_uuid: str | None = None
    power_limit_watts: float | None = None
    driver: str | None = None
    clocks: Clocks | None = None
    cpu: str | None = None  # where benchmarks ran on it
    image_id: str | None = None
    package_version: str | None = None
    package_commit: str | None = None
    package_edited: bool = False
    source_digest: str | None = None  # of the files that were checked


@dataclass
class Stage:
    name: StageName
    status: StageStatus
    seconds: float = 0.0
    reason: str = ""
    log_tail: str = ""
    advice: str = ""  # the cause and the next step, where the log has a known signature


@dataclass
class Evidence:
    """What was seen of one fault. An excuse covers this, and nothing that is clearly worse."""

    cause: str = ""  # in words, where they are not the message of its test or its finding
    part: str = ""  # the subtest, the tensor or the autotune configuration that has the fault
    function: str = ""
    statement: str = ""  # of a test: each of the package's statements that led to it
    measures: dict[str, float] = field(default_factory=dict)  # `analysis.measures` compares them
    is_new: bool = False  # there is an excuse for its test or its finding, which does not cover this
    was: dict[str, float] = field(default_factory=dict)  # that excuse's values, of the measures that are worse now


@dataclass
class Case:
    """One test. `id` is unique within its suite."""

    id: str
    status: CaseStatus
    suite: str = ""
    seconds: float = 0.0
    message: str = ""
    repeat: str = ""
    features: list[str] = field(default_factory=list)  # of a conformance case
    retry: CaseStatus | None = None  # how a failed test ended in a fresh process
    triage: Triage | None = None
    excused: bool = False
    advice: str = ""
    source: str = ""  # the package's own file:line at which it failed
    needs_gpu: str = ""  # of an unsupported test: the construct that cannot be emulated, and its place
    known: str = ""  # the reason of the known failure that it is
    known_as: str = ""  # how it is known to fail, if it now fails in another way
    tried_as: str = ""  # of a conformance case that was refused: the case that the package accepts in its place
    # Of a conformance case that passed, by tensor: the error's root mean square, as a share of the tensor's.
    errors: dict[str, float] = field(default_factory=dict)
    plain_errors: dict[str, float] = field(default_factory=dict)  # the same of plain PyTorch in the dtype
    evidence: list[Evidence] = field(default_factory=list)  # for each part of it that failed
    kernels: list[str] = field(default_factory=list)  # that it launched, with the changed ones first

    @property
    def blocks(self) -> bool:
        return self.status in BROKEN and not self.excused

    @property
    def has_failed_a_check(self) -> bool:
        """Say whether it got as far as comparing something. One that cannot be imported does not."""
        is_an_assertion = self.message.startswith(("assert", "AssertionError", "Failed"))
        return is_an_assertion or any(each.measures for each in self.evidence)

    @property
    def has_compared_values(self) -> bool:
        """A failed assertion alone does not show that, since packages and Triton assert things too."""
        return "passed" in (self.status, self.retry) or any(each.measures for each in self.evidence)

    @property
    def was_checked(self) -> bool:
        """Say whether it ran and did what is expected of it."""
        return "passed" in (self.status, self.retry) or (bool(self.known) and self.has_failed_a_check)


@dataclass
class Benchmark:
    id: str
    backend: str
    metric: str
    unit: str
    higher_is_better: bool
    samples: list[float]
    peer: bool = False  # timed for comparison only
    derived: bool = False  # it follows from another, or is no timing
    chart: str = ""  # shared by the cases that differ only in `length`
    length: int | None = None
    labels: dict[str, str] = field(default_factory=dict)
    device: str = ""  # the GPU's UUID, or the CPU's model: shards can run on different ones
    base_samples: list[float] = field(default_factory=list)  # taken in turns with `samples`
    min_effect: float = 0.0  # the least change that counts for it, where that is more than the run's

    @property
    def is_judged(self) -> bool:
        return not self.peer and not self.derived


@dataclass
class Gap:
    """A case of the microbenchmark on which a back end was not timed."""

    id: str
    backend: str
    status: Literal["unsupported", "wrong", "error"]
    message: str
    peer: bool = False

    @property
    def blocks(self) -> bool:
        return self.status == "wrong" or (self.status == "error" and not self.peer)


@dataclass
class Change:
    """A benchmark against the base's. `base` and `head` are medians."""

    id: str
    backend: str
    metric: str
    unit: str
    base: float
    head: float
    verdict: Literal["faster", "slower", "unchanged", "inconclusive"] | None = None
    slowdown: float | None = None  # 0.03: it takes 3% longer
    reason: str = ""
    measured_again: bool = False


@dataclass
class Trend:
    """A benchmark's medians in the history, oldest first, and its latest lasting change."""

    id: str
    backend: str
    metric: str
    unit: str
    values: list[float]
    changed_at: int | None = None
    slowdown: float | None = None
    first_run: str = ""


@dataclass
class BenchOutput:
    """What one of the package's benchmark commands printed."""

    name: str
    text: str


@dataclass
class Kernel:
    """One compiled configuration of one kernel, for one architecture."""

    name: str
    arch: str
    triton: str
    shared_bytes: int | None
    limit_bytes: int
    status: KernelStatus
    source: str = ""  # file:line
    launch: str = ""  # the types and shapes of the first launch that needed it
    settings: dict[str, str] = field(default_factory=dict)  # constexprs and launch options
    tensor_memory_columns: int | None = None
    tensor_memory_limit: int | None = None
    registers: int | None = None  # per thread; on AMD, the vector registers
    spills: int | None = None  # 32-bit values per thread
    code: str = ""  # a digest of the assembly, without debug information
    message: str = ""
    tolerated: bool = False  # an autotuner or the program skips it, and goes on to another
    fix: dict[str, str] = field(default_factory=dict)  # the nearest settings that fit
    fix_shared_bytes: int | None = None
    gluon: bool = False  # emulation cannot run it
    known: str = ""  # as in `Case`
    known_as: str = ""
    compiler: str = "triton"  # or `inductor` or `cute`, or `nvcc` or `hipcc` for an extension
    fix_by: str = ""  # the argument that takes `fix`, such as FlexAttention's `kernel_options`
    retried: bool = False  # it is tolerated because Inductor tries it again with one stage, which fits
    test: str = ""  # the first that launched it
    excused: bool = False  # the base of the change has the same fault

    @property
    def is_prebuilt(self) -> bool:
        """Say whether it was read out of an extension. Then `shared_bytes` is only the static part."""
        return self.compiler in ("nvcc", "hipcc")

    @property
    def blocks(self) -> bool:
        return self.status != "fits" and not self.tolerated and not self.known and not self.excused


@dataclass
class Incomplete:
    """A program or a test that stopped early while its launches were being compiled, or a part that was not seen."""

    what: str
    arch: str
    triton: str
    message: str
    tolerated: bool = False  # it stopped because no kernel ran, which is no fault of the package's
    known: str = ""  # as in `Case`
    known_as: str = ""
    unseen: bool = False  # it did not stop: it is a compiled region or a process whose kernels fa-ci could not see
    is_a_command: bool = False  # a whole command stopped, and not one of its tests
    excused: bool = False  # it stops in the same way on the base of the change

    @property
    def blocks(self) -> bool:
        return not self.tolerated and not self.known and not self.excused


@dataclass
class Finding:
    """A fault of memory or of a launch. `message` and `test` are those of the first time that it was met."""

    kind: str  # a name in `records.findings.KINDS`
    severity: Severity
    kernel: str
    source: str  # file:line
    message: str
    test: str = ""
    count: int = 1  # of launches
    argument: str = ""
    statement: str = ""  # the code at `source`
    excused: bool = False  # the baseline has it too
    known: str = ""  # as in `Case`
    known_as: str = ""
    evidence: list[Evidence] = field(default_factory=list)  # the worst that any launch has shown
    repeat: str = ""
    variation: str = ""  # how its test was varied, in words
    varied: list[str] = field(default_factory=list)  # the same, as the values of pytest's `--fa-ci-vary`
    row: str = ""  # what to add to the test, so that it finds this by itself
    # Of a fault of Triton's compiler.
    script: str = ""  # the file among the results that shows it with Triton alone
    avoided_by: str = ""  # the setting or the release with which it is gone

    @property
    def blocks(self) -> bool:
        return self.severity == "error" and not self.excused and not self.known


@dataclass
class Coverage:
    """How far a run got with one of the package's kernels."""

    kernel: str
    source: str  # file:line
    compiled: bool = False
    ran: bool = False
    configurations: int = 0  # of its autotuner
    checked: list[int] = field(default_factory=list)  # the positions of those whose values were checked
    unchecked: list[str] = field(default_factory=list)  # the settings of the others
    changed: bool = False  # itself, or a helper that it calls
    tests: int = 0  # that launched it, and then compared values or failed the run
    stopped_tests: int = 0  # that launched it, and are excused for stopping before they compared values
    was_cut_off: bool = False  # a test that was left out may reach it
    is_foreign: bool = False  # it is for another vendor, or cannot be emulated
    # The lines that no test ran, for itself and for each helper that it came into. A key is `function at file`.
    unrun_lines: dict[str, list[int]] = field(default_factory=dict)
    changed_lines: dict[str, list[int]] = field(default_factory=dict)  # by the same keys


@dataclass
class CodeCheck:
    """Whether the code that Triton generates for one configuration of a kernel has run beside its source."""

    kernel: str
    digest: str  # of the configuration
    outcome: CodeOutcome
    subject: str = ""  # of a gap


@dataclass
class Cut:
    """A part of the work that a partial run has left out."""

    stage: StageName
    where: str  # the suite, or the architecture
    why: Why
    count: int  # 0 if the whole command was left out, or stopped
    names: list[str] = field(default_factory=list)  # the first few


@dataclass
class Reach:
    """What some tests were last seen to reach, in this run or in an earlier one."""

    suite: str
    seconds: dict[str, float]  # by test
    turn: int  # counts the runs that have added to the record
    kernels: list[str]
    helpers: list[str]
    files: dict[str, str]  # that led to a launch, each with a digest of all but its kernels' bodies
    marks: list[str]  # digests of the branches and the specialisations
    has_passed: bool
    is_current: bool = True  # it was seen on this platform, and its files have not changed since


@dataclass
class Exploration:
    """How many variations of one kind were tried, and how they ended."""

    kind: Literal["layouts", "parameters"]
    tried: int = 0
    refused: int = 0
    left: int = 0  # for lack of time
    functions_left: int = 0  # test functions that were not varied at all


@dataclass
class Omission:
    """Something that a run did not check, or not in the way that was asked for."""

    kind: OmissionKind
    facts: dict[str, str] = field(default_factory=dict)


@dataclass
class Result:
    format: int
    verdict: Verdict
    platform: str
    package: str
    engine: str
    device: Device
    command: str = "run"
    reason: str = ""
    archs: list[str] = field(default_factory=list, metadata=SAME_IN_ALL_SHARDS)
    tier: str = "quick"
    variant: str = ""  # the options that tell this run from others of the package on the platform
    flags: dict[str, str] = field(default_factory=dict)
    shard: str = ""  # I/N
    shards: int = 1  # that this result was merged from
    missing_shards: list[str] = field(default_factory=list)
    splits: dict[str, list[str]] = field(default_factory=dict)  # by suite, digests of how this shard split it
    required: list[str] = field(default_factory=list, metadata=SAME_IN_ALL_SHARDS)  # features
    started: str = ""
    seconds: float = 0.0
    repeat: str = ""
    left_out: list[str] = field(default_factory=list)  # `omissions` in words, which are added when it is saved
    environment: Environment = field(default_factory=Environment)
    stages: list[Stage] = field(default_factory=list)
    tests: list[Case] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)
    incomplete: list[Incomplete] = field(default_factory=list)
    benchmarks: list[Benchmark] = field(default_factory=list)
    bench_outputs: list[BenchOutput] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    flop_rule: str = ""
    compared_with: str = ""
    min_effect: float = MIN_EFFECT
    changes: list[Change] = field(default_factory=list)
    trends: list[Trend] = field(default_factory=list)
    now_passing: list[str] = field(default_factory=list)  # the known failures that failed no more
    settings_digest: str = ""  # of the platform's and the package's configuration
    lost: list[str] = field(default_factory=list)  # the tests that passed in the baseline, and now skip or are gone
    findings: list[Finding] = field(default_factory=list)
    coverage: list[Coverage] = field(default_factory=list)
    precision: str = ""  # the quantised arithmetic for which the conformance suite made allowance
    other_triton: str = ""  # the pin that was asked for in place of the platform's
    too_little_evidence: list[str] = field(default_factory=list)  # the known failures that `accept` has to complete
    not_emulated: list[str] = field(default_factory=list)  # what emulation refused, even if the error was caught
    omissions: list[Omission] = field(default_factory=list)
    budget: str = ""
    changed_since: str = ""  # the commit that --changed stood for
    cuts: list[Cut] = field(default_factory=list)
    reach: list[Reach] = field(default_factory=list)
    explorations: list[Exploration] = field(default_factory=list)
    gpu_seconds: float = 0.0  # for which it held its GPUs
    code_checks: list[CodeCheck] = field(default_factory=list)

    @property
    def is_partial(self) -> bool:
        return bool(self.cuts)

    def leave_out(self, kind: OmissionKind, **facts: object) -> None:
        omission = Omission(kind, {name: str(value) for name, value in facts.items()})
        if omission not in self.omissions:
            self.omissions.append(omission)

    @property
    def machine(self) -> str:
        """Return the model of the GPU or CPU that benchmarks ran on."""
        return self.environment.gpu or self.environment.cpu or self.device
