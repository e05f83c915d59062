"""Holds a run's failures against those that the package has accepted."""

from collections import defaultdict
from collections.abc import Sequence

from fa_ci.analysis import causes, findings
from fa_ci.config.known_failures import KnownFailure
from fa_ci.records.result import BROKEN, Case, Finding, Incomplete, Kernel, Result

Failure = Case | Kernel | Incomplete | Finding


def failures(result: Result) -> list[Failure]:
    """Return all that an entry can stand for, whether or not one does."""
    return [
        *(kernel for kernel in result.kernels if kernel.status != "fits" and not kernel.tolerated),
        *(stop for stop in result.incomplete if not stop.tolerated),
        *(case for case in result.tests if case.status in BROKEN),
        *result.findings,
    ]


def entry_for(failure: Failure, result: Result, reason: str) -> KnownFailure:
    """Make the entry that accepts exactly this failure of this run."""
    fields: dict[str, str | None] = {"package": result.package, "platform": result.platform, "flags": _flags(result)}
    if isinstance(failure, Case):
        fields |= {"device": result.device, "arch": _arch_of_tests(result), "suite": failure.suite, "test": failure.id}
        fields["fails"] = causes.describe(failure.status, failure.message)
    elif isinstance(failure, Finding):
        fields |= {"tier": result.tier, "kernel": failure.kernel, "finding": failure.kind}
        fields["fails"] = findings.describe(failure)
    elif isinstance(failure, Kernel):
        settings = " ".join(f"{name}={value}" for name, value in failure.settings.items())
        fields |= {"stage": "compile", "tier": result.tier, "arch": failure.arch, "kernel": failure.name}
        fields["settings"] = settings or None
        fields["fails"] = causes.describe(failure.status, failure.message.partition("\n")[0])
    else:
        fields |= {"stage": "compile", "tier": result.tier, "arch": failure.arch, "test": failure.what}
        fields["fails"] = causes.describe("stopped", failure.message)
    return KnownFailure.model_validate(fields | {"reason": reason})


def _flags(result: Result) -> str | None:
    return " ".join(f"{name}={value}" for name, value in sorted(result.flags.items())) or None


def _arch_of_tests(result: Result) -> str | None:
    return result.archs[0] if result.device == "emulated" and result.archs else result.environment.gpu_arch


class KnownFailures:
    """The entries that apply to one run."""

    def __init__(self, entries: Sequence[KnownFailure], result: Result) -> None:
        self._result = result
        self._by_name: dict[str | None, list[KnownFailure]] = defaultdict(list)
        run = {"package": result.package, "platform": result.platform, "device": result.device, "flags": _flags(result)}
        for entry in entries:
            if all(getattr(entry, key) in (None, value) for key, value in run.items()):
                self._by_name[entry.test or entry.kernel].append(entry)

    def about(self, failure: Failure) -> list[KnownFailure]:
        """Return the entries for this test or configuration, however they say that it fails."""
        if not self._by_name:
            return []
        found = entry_for(failure, self._result, reason="none")
        return [
            entry
            for entry in self._by_name.get(found.test or found.kernel, ())
            if (entry.kernel, entry.test, entry.finding) == (found.kernel, found.test, found.finding)
            and (entry.kernel or entry.stage == found.stage)
            and all(getattr(entry, key) in (None, getattr(found, key)) for key in ("arch", "suite", "settings"))
        ]

    def accepting(self, failure: Failure) -> KnownFailure | None:
        """Return the entry that says that it fails in this way."""
        for entry in self.about(failure):
            if causes.is_same(entry.fails, entry_for(failure, self._result, reason="none").fails):
                return entry
        return None

    def mark(self, failure: Failure) -> None:
        """Note on the failure that it is known, or that it used to fail in another way."""
        if entry := self.accepting(failure):
            failure.known = entry.reason
        elif others := self.about(failure):
            failure.known_as = others[0].fails

    def now_passing(self) -> list[KnownFailure]:
        """Return the entries that this run proves to be out of date. One that it did not try is not among them."""
        result = self._result
        passed = [case for case in result.tests if case.status == "passed" and case.id in self._by_name]
        gone = [entry for case in passed for entry in self.about(case)]
        still_failing = {entry for failure in failures(result) for entry in self.about(failure)}
        for entries in self._by_name.values():
            gone += [entry for entry in entries if entry not in still_failing and self._was_tried(entry)]
        return gone

    def _was_tried(self, entry: KnownFailure) -> bool:
        result = self._result
        if entry.tier == "full" and result.tier != "full":
            return False
        if entry.finding:  # one shard's tests cannot say that another's no longer meet it
            return not result.shard and any(each.ran and each.kernel == entry.kernel for each in result.coverage)
        return self._was_compiled(entry)

    def _was_compiled(self, entry: KnownFailure) -> bool:
        """Say whether the compile stage would have met the entry. An overflow's cure changes its settings."""
        result = self._result
        if not (entry.kernel or entry.stage == "compile"):
            return False
        if any(stop.arch == entry.arch and entry.kernel for stop in result.incomplete):
            return False
        return any(kernel.arch == entry.arch and entry.kernel in (None, kernel.name) for kernel in result.kernels)
