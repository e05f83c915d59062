"""Holds a run's failures against those that the package has accepted."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fa_ci.analysis import causes, excuses, findings
from fa_ci.config.known_failures import KnownFailure
from fa_ci.records.result import BROKEN, Case, Evidence, Finding, Incomplete, Kernel, Result

Failure = Case | Kernel | Incomplete | Finding


def failures(result: Result) -> list[Failure]:
    """Return all that an entry can stand for, whether or not one does."""
    return [
        *(kernel for kernel in result.kernels if kernel.status != "fits" and not kernel.tolerated),
        *(stop for stop in result.incomplete if not stop.tolerated),
        *(case for case in result.tests if case.status in BROKEN),
        *result.findings,
    ]


def evidence_of(failure: Failure) -> list[Evidence]:
    """Return the evidence of each part that fails, in the form that an entry has."""
    if isinstance(failure, Case):
        return excuses.of_case(failure)
    if isinstance(failure, Finding):
        return findings.evidence_of(failure)
    if isinstance(failure, Kernel):
        return [Evidence(causes.describe(failure.status, failure.message.partition("\n")[0]))]
    return [Evidence(causes.describe("stopped", failure.message))]


class _Subject(NamedTuple):
    """What fails, in the keys of an entry."""

    arch: str | None
    stage: str = "test"
    suite: str | None = None
    test: str | None = None
    kernel: str | None = None
    finding: str | None = None
    settings: str | None = None


def _subject(failure: Failure, result: Result) -> _Subject:
    if isinstance(failure, Case):
        return _Subject(_arch_of_tests(result), suite=failure.suite, test=failure.id)
    if isinstance(failure, Finding):
        return _Subject(_arch_of_tests(result), kernel=failure.kernel, finding=failure.kind)
    if isinstance(failure, Kernel):
        settings = " ".join(f"{name}={value}" for name, value in failure.settings.items())
        return _Subject(failure.arch, "compile", kernel=failure.name, settings=settings or None)
    return _Subject(failure.arch, "compile", test=failure.what)


def entry_for(failure: Failure, evidence: Evidence, result: Result, reason: str) -> KnownFailure:
    """Make the entry that accepts exactly this part of this failure of this run."""
    subject = _subject(failure, result)
    scope = _scope(result) | ({"device": None} if subject.stage == "compile" else {})
    words = {"tier": result.tier, "fails": evidence.cause, "reason": reason}
    return KnownFailure.model_validate(scope | subject._asdict() | words).with_evidence(evidence)


def _scope(result: Result) -> dict[str, str | None]:
    return {
        "package": result.package if result.command == "run" else None,
        "platform": result.platform,
        "device": result.device,
        "flags": " ".join(f"{name}={value}" for name, value in sorted(result.flags.items())) or None,
        "triton": result.other_triton or None,
    }


def _arch_of_tests(result: Result) -> str | None:
    return result.archs[0] if result.device == "emulated" and result.archs else result.environment.gpu_arch


def _name(stage: str, test: str | None) -> str | None:
    """A compiled region is named by its place, and may move."""
    return test and (causes.without_line_numbers(test) if stage == "compile" and "::" not in test else test)


class KnownFailures:
    """The entries that apply to one run."""

    def __init__(self, entries: Sequence[KnownFailure], result: Result) -> None:
        self._result = result
        scope = _scope(result).items()
        self.entries = [each for each in entries if all(getattr(each, key) in (None, value) for key, value in scope)]
        self._by_name: dict[tuple[str | None, ...], list[KnownFailure]] = defaultdict(list)
        for entry in self.entries:
            test = _name(entry.stage, entry.test)
            self._by_name[test, entry.kernel, entry.finding, entry.settings].append(entry)

    @property
    def names(self) -> list[str]:
        """Return the tests and the kernels that have an entry."""
        return list(dict.fromkeys(filter(None, (entry.test or entry.kernel for entry in self.entries))))

    def about(self, failure: Failure) -> list[KnownFailure]:
        """Return the entries for this test or configuration, however they say that it fails."""
        subject = _subject(failure, self._result)
        return [
            entry
            for settings in dict.fromkeys([subject.settings, None])
            for entry in self._by_name.get(
                (_name(subject.stage, subject.test), subject.kernel, subject.finding, settings), ()
            )
            if (entry.kernel or entry.stage == subject.stage)
            and entry.arch in (None, subject.arch)
            and entry.suite in (None, subject.suite)
        ]

    def mark(self, failure: Failure) -> None:
        """Note on the failure that it is known, or that it used to fail in another way."""
        failure.known = failure.known_as = ""
        if not (entries := self.about(failure)):
            return
        seen, now = [entry.seen for entry in entries], evidence_of(failure)
        positions = [at for at in excuses.match(seen, now) if at is not None]
        if isinstance(failure, Case | Finding):
            excuses.note_what_is_new(seen, now, failure.evidence)
        if len(positions) < len(now):
            failure.known_as = entries[0].fails
            return
        failure.known = entries[positions[0]].reason
        if excuses.says_too_little(seen[positions[0]], now):
            self._result.too_little_evidence.append(entries[positions[0]].name)

    def now_passing(self) -> list[KnownFailure]:
        """Return the entries that this run proves to be out of date. One that it did not try is not among them."""
        result = self._result
        if result.is_partial:
            return []
        passed = {id(entry) for case in result.tests if case.status == "passed" for entry in self.about(case)}
        failing = {id(entry) for failure in failures(result) for entry in self.about(failure)}
        tried = _Tried(result)
        return [
            entry
            for entry in self.entries
            if id(entry) not in failing and self.can_judge(entry) and (id(entry) in passed or tried.covers(entry))
        ]

    def can_judge(self, entry: KnownFailure) -> bool:
        """A run of a lower tier, or on another Triton, cannot say that an entry is out of date."""
        result = self._result
        return (entry.tier == "quick" or result.tier == "full") and (entry.triton or "") == result.other_triton


class _Tried:
    """What a run would have met, apart from its tests."""

    def __init__(self, result: Result) -> None:
        self._arch = _arch_of_tests(result)
        # One shard's tests cannot say that another's no longer meet a finding.
        self._ran = set() if result.shard else {each.kernel for each in result.coverage if each.ran}
        self._stopped = {stop.arch for stop in result.incomplete}
        self._compiled = {(each.arch, name) for each in result.kernels for name in (each.name, None)}

    def covers(self, entry: KnownFailure) -> bool:
        if entry.finding:
            return entry.kernel in self._ran and entry.arch in (None, self._arch)
        if entry.kernel:  # an overflow's cure changes its settings, so those are not compared
            return (entry.arch, entry.kernel) in self._compiled and entry.arch not in self._stopped
        return entry.stage == "compile" and (entry.arch, None) in self._compiled
