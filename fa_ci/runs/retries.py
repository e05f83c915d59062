"""Tries failed tests once more, here and on the base of a change, and decides which of them block the run."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from fa_ci.analysis import triage
from fa_ci.records.conformance import SUITE
from fa_ci.records.result import BROKEN, Case, Finding
from fa_ci.records.suites import MAX_RETRIES, SuiteOrders
from fa_ci.runs.context import InstalledRun, VerifiedRun
from fa_ci.runs.findings import Collector
from fa_ci.runs.suites import Tracker, take_missing_measures


@dataclass
class Retries:
    run: VerifiedRun
    tracker: Tracker
    collector: Collector
    orders: SuiteOrders
    attempt: Callable[[InstalledRun, Tracker, SuiteOrders], object]
    _sorted: set[str] = field(default_factory=set)
    _findings_tried: list[Finding] = field(default_factory=list)
    _retried: int = 0

    def sort_new_failures(self) -> bool:
        """Say whether there were any, and no failure blocks. One that the runner has cleared counts as one."""
        tracker, request = self.tracker, self.run.job.request
        broken = {name: case for name, case in tracker.cases.items() if case.status in BROKEN}
        fresh = {name: case for name, case in broken.items() if name not in self._sorted}
        has_news = bool(fresh) or not self._sorted.issuperset(tracker.cleared)
        self._sorted.update(fresh, tracker.cleared)
        for case in fresh.values():
            self.run.known.mark(case)
        self._retry([name for name, case in fresh.items() if not case.known and case.retry is None])
        baseline = self.run.baseline
        before = {case.id: case for case in baseline.tests if case.suite == tracker.suite} if baseline and fresh else {}
        unsettled = [name for name, case in fresh.items() if not (request.baseline_excuses and name in before)]
        on_base = self._try_on_the_base([name for name in unsettled if self._may_be_old(fresh[name])])
        for name, case in fresh.items():
            earlier = on_base.get(name) or before.get(name)
            if not case.known:
                case.triage = triage.label(case, earlier, has_base=bool(request.baseline) or name in on_base)
            is_by_the_base = name in on_base or (request.baseline_excuses and not case.known_as)
            case.excused = self._is_excused(case, is_by_the_base=is_by_the_base)
            is_by_the_baseline = case.excused and case.triage == "already-broken" and name not in on_base
            if earlier and is_by_the_baseline and triage.has_too_little_evidence(earlier, case):
                self.run.result.leave_out("thin-baseline")
        return has_news and not any(case.blocks for case in broken.values())

    def _retry(self, unknown: list[str]) -> None:
        """Run them in a fresh process. A pool has seen to most by itself."""
        selection, tracker = self.orders.selection, self.tracker
        names = [name for name in unknown if name not in tracker.retried][: MAX_RETRIES - self._retried]
        if (selection and selection.ends_at and tracker.retried) or (selection and selection.is_over):
            names = []
        self._retried += len(names)
        if names:
            self.run.log.line(f"Trying {len(names)} failed again, in a fresh process")
            again = Tracker(tracker.suite, [], self.run.log, None)
            self.attempt(
                self.run,
                again,
                replace(self.orders, only=names, retries=False, exploring="no", jobs=min(self.orders.jobs, 1)),
            )
            for name in again.finished.intersection(names):
                tracker.cases[name].retry = again.cases[name].status
                take_missing_measures(tracker.cases[name], again.cases[name].evidence)
        if len(names) < len(unknown):
            count = sum(case.retry is not None for case in tracker.cases.values())
            self.run.result.leave_out("not-retried", count=count, suite=tracker.suite)

    def _may_be_old(self, case: Case) -> bool:
        """A known failure can look different under another torch. Only the change's own base can show that it does."""
        return not case.known and (not case.known_as or bool(self.run.base and self.run.base.is_of_the_change))

    def _try_on_the_base(self, names: list[str]) -> dict[str, Case]:
        """A partial run can be the first to meet an old fault, so no baseline need have it."""
        run, suite = self.run, self.tracker.suite
        if run.base is None or (suite == SUITE and run.job.package.api):
            return {}
        if not run.base.is_of_the_change:
            have_passed = {
                test for each in run.guide.earlier if each.has_passed and each.suite == suite for test in each.seconds
            }
            names = [name for name in names if name not in have_passed]
        run.excuse(self.collector.met)
        findings = [each for each in self.collector.met if each.blocks and each not in self._findings_tried]
        self._findings_tried += findings
        sightings = [each for finding in findings for each in self.collector.worst_of(finding) if each.test]
        base = run.base.install(run) if names or sightings else None
        if base is None:
            return {}
        run.log.line(f"Trying {len(names)} failed tests and {len(findings)} findings on the base")
        selection, ends_at = self.orders.selection, run.guide.budget.end_on_the_base()
        neighbours = triage.for_their_fixtures([self.tracker.cases[name] for name in names], self.tracker.cases)
        if selection:
            with_findings = [each.kernel for each in findings]
            selection = replace(selection, ends_at=ends_at, has_a_base=False, focus=None, code_checks_of=with_findings)
        orders = replace(
            self.orders,
            only=[*names, *neighbours, *(each.test for each in sightings if not each.varied)],
            variations=[(each.test, each.varied) for each in sightings if each.varied],
            retries=False,
            exploring="no",
            selection=selection,
        )
        on_base = replace(
            run.result, findings=[], coverage=[], omissions=[], not_emulated=[], explorations=[], code_checks=[]
        )
        tracker = Tracker(suite, [], run.log, None, Collector(on_base))
        self.attempt(base, tracker, orders)
        run.findings_on_base.extend(on_base.findings)
        return {name: tracker.cases[name] for name in tracker.finished}

    def _is_excused(self, case: Case, *, is_by_the_base: bool) -> bool:
        job = self.run.job
        if case.known or (case.known_as and not is_by_the_base):
            return bool(case.known)
        if job.package.api and case.suite == SUITE:
            return False
        if case.triage == "flaky":
            return job.package.flaky == "allow"
        return case.triage == "already-broken" and is_by_the_base and not job.request.strict
