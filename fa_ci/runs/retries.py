"""Tries failed tests once more in a fresh process, and decides which of them block the run."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from fa_ci.analysis import triage
from fa_ci.records.conformance import SUITE
from fa_ci.records.result import BROKEN, Case
from fa_ci.records.suites import SuiteOrders
from fa_ci.runs.context import VerifiedRun
from fa_ci.runs.suites import Tracker

MAX_RETRIES = 200  # of one suite: beyond that, the trouble is hardly chance


@dataclass
class Retries:
    run: VerifiedRun
    tracker: Tracker
    orders: SuiteOrders
    attempt: Callable[[Tracker, SuiteOrders], object]
    _sorted: set[str] = field(default_factory=set)
    _retried: int = 0

    def sort_new_failures(self) -> bool:
        """Say whether there were any, and no failure blocks."""
        cases = self.tracker.cases
        fresh = {name: case for name, case in cases.items() if case.status in BROKEN and name not in self._sorted}
        self._sorted |= fresh.keys()
        for case in fresh.values():
            self.run.known.mark(case)
        unknown = [name for name, case in fresh.items() if not case.known and case.retry is None]
        retried = unknown[: MAX_RETRIES - self._retried]
        self._retried += len(retried)
        if retried:
            self._retry(retried)
        if len(retried) < len(unknown):
            self.run.result.leave_out("not-retried", count=MAX_RETRIES, suite=self.tracker.suite)
        base = self.run.baseline
        before = {case.id: case for case in base.tests if case.suite == self.tracker.suite} if base and fresh else {}
        for case in fresh.values():
            if not case.known:
                case.triage = triage.label(case, before.get(case.id), has_base=bool(self.run.job.request.baseline))
            case.excused = self._is_excused(case)
            is_by_the_baseline = case.excused and case.triage == "already-broken"
            if is_by_the_baseline and triage.has_too_little_evidence(before[case.id], case):
                self.run.result.leave_out("thin-baseline")
        return bool(fresh) and not any(case.blocks for case in cases.values())

    def _retry(self, names: list[str]) -> None:
        self.run.log.line(f"Trying {len(names)} failed again, in a fresh process")
        again = Tracker(self.tracker.suite, [], self.run.log, None)
        self.attempt(again, replace(self.orders, only=names))
        for name in names:
            if name in again.finished:
                case, second = self.tracker.cases[name], again.cases[name]
                case.retry = second.status
                _take_missing_measures(case, second)

    def _is_excused(self, case: Case) -> bool:
        job = self.run.job
        if case.known or case.known_as:
            return bool(case.known)
        if job.package.api and case.suite == SUITE:
            return False
        if case.triage == "flaky":
            return job.package.flaky == "allow"
        return case.triage == "already-broken" and job.request.baseline_excuses and not job.request.strict


def _take_missing_measures(case: Case, second: Case) -> None:
    """The second try has its comparisons watched, and so can measure more."""
    measured = {(each.part, each.statement): each.measures for each in second.evidence}
    for each in case.evidence:
        each.measures = each.measures or measured.get((each.part, each.statement), {})
