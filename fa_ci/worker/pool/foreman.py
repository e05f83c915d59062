"""Takes the place of pytest's loop over its tests. It runs none itself, so a crash or a hang costs one fork."""

from __future__ import annotations

import copy
import math
import time
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

import pytest

from fa_ci.records import crashes
from fa_ci.records.events import Finished, LeftOut, OutOfMemory, Started, Stopped
from fa_ci.records.messages import emit
from fa_ci.records.result import BROKEN, Why
from fa_ci.records.selection import Selection
from fa_ci.records.suites import SuiteOrders
from fa_ci.worker.pool.early_end import EarlyEnd
from fa_ci.worker.pool.order import BestFirst
from fa_ci.worker.pool.own_order import OwnOrder
from fa_ci.worker.pool.rows import Test
from fa_ci.worker.pool.second_tries import SecondTries
from fa_ci.worker.pool.serving import Job
from fa_ci.worker.pool.workers import Outcome, Pool

_SECONDS_ALONE = 1.0  # a suite that is done by then needs no second worker
_LIMITS = (0.07, 0.15, 0.4)  # of the budget, for one test of each importance
_MOST_RESERVED = 0.4  # of the time, for second tries and for the base
_SECONDS_TO_INSTALL_THE_BASE = 10.0


class Reporter(Protocol):
    def ending_of(self, nodeid: str, reports: Sequence[Any]) -> Finished | None: ...


class Foreman:
    def __init__(
        self,
        session: pytest.Session,
        suite: Sequence[tuple[Test, pytest.Item]],
        orders: SuiteOrders,
        reporter: Reporter,
        ends_at: float | None,
        seconds_to_collect: float,
    ) -> None:
        self._session, self.orders, self._reporter, self.ends_at = session, orders, reporter, ends_at
        self.tests, self.items = [test for test, _ in suite], [item for _, item in suite]
        self._selection = orders.selection or Selection()
        self._start, self._seconds_to_collect = time.time(), seconds_to_collect
        chosen = set(session.items)
        self.chosen = [test for test, item in suite if item in chosen]
        self.order = BestFirst(self.chosen, self._selection, orders.jobs) if orders.selection else OwnOrder(self.chosen)
        self.pool = Pool(session, self.items, orders)
        self.outcomes: dict[Test, tuple[Outcome, Finished]] = {}
        self._second_tries = SecondTries(self.pool, self.tests, self.ending_of, ends_at)
        self._held_back: deque[Test] = deque()  # another test of their group is running
        self._slow: deque[Test] = deque()  # they were stopped, and get what time is left at the end
        self._large: deque[Test] = deque()  # they are to run with no other beside them
        self._given_up: dict[Test, Why] = {}
        self._seconds_of_failures = 0.0
        self._early_end = EarlyEnd(self._selection)
        self.has_ended_early = False

    def run_tests(self, share: float = 1.0) -> None:
        """Run tests until there are no more, or until this share of the time is used."""
        while not self.is_stopped and not self._is_over(share):
            while len(self.pool.running) < self.room and (test := self._next()):
                self.start(test)
            if not self.pool.running:
                break
            for outcome in self.pool.poll():
                self.settle(outcome)
            self.has_ended_early = self._early_end.is_due and len(self.order) > 0
        while self.pool.running:
            for outcome in self.pool.poll(must_end=self._is_over(share)):
                self.settle(outcome)

    def finish(self) -> None:
        """Give the failures their second try, and tell the host of what has not run."""
        self.pool.dismiss_the_idle()
        self._pass_on_late_reports()
        self._session.testsfailed -= len(self._second_tries.run())
        self.pool.dismiss_the_idle()
        unrun = [each for each in self.chosen if each not in self.outcomes]
        whys = dict.fromkeys(self._slow, "slow") | dict.fromkeys(self._large, "large") | self._given_up
        for why in ("slow", "large"):
            if names := [each.name for each in unrun if whys.get(each) == why]:
                emit(LeftOut(names, why))
        names = [each.name for each in unrun if each not in whys]
        if names and not self.is_stopped and self.orders.exploring != "only":
            emit(LeftOut(names, "failing" if self.has_ended_early else "budget"))

    @property
    def room(self) -> int:
        return self.orders.jobs if time.time() - self._start > _SECONDS_ALONE else 1

    @property
    def seconds_left(self) -> float:
        """Failures need time again: for their second tries, and to be tried on the base."""
        if self.ends_at is None:
            return math.inf
        if self.has_ended_early:
            return 0.0
        reserved = self._second_tries.seconds_needed
        if self._selection.has_a_base and (self._seconds_of_failures or self.pool.has_found_errors):
            reserved += _SECONDS_TO_INSTALL_THE_BASE + self._seconds_to_collect
            reserved += self._seconds_of_failures / self.orders.jobs
        return self.ends_at - time.time() - min(reserved, (self.ends_at - self._start) * _MOST_RESERVED)

    def _is_over(self, share: float) -> bool:
        return self.ends_at is not None and self.seconds_left <= (self.ends_at - self._start) * (1 - share)

    @property
    def is_stopped(self) -> bool:
        return bool(self._session.shouldfail or self._session.shouldstop)

    def _next(self) -> Test | None:
        if any(each.test in self._given_up and self._given_up[each.test] == "large" for each in self.pool.running):
            return None
        busy = {each.test.group for each in self.pool.running} - {""}
        if free := next((each for each in self._held_back if each.group not in busy), None):
            self._held_back.remove(free)
            return free
        while test := self.order.take():
            if test.group in busy:
                self._held_back.append(test)
            elif test not in self.outcomes:
                return test
        if self._slow or (self._large and not self.pool.running):
            why: Why = "slow" if self._slow else "large"
            test = (self._slow or self._large).popleft()
            self._given_up[test] = why  # this is its last chance
            return test
        return None

    def start(self, test: Test) -> None:
        emit(Started(test.name, time.time()))
        extras = None
        if self.ends_at:
            extras = max(self._fair_share(), self._limit(test) / 3 if self.order.importance(test) else 0)
        self.pool.start(test, Job(test.number, seconds_for_extras=extras), partial(self._has_had_its_time, test))

    def _fair_share(self) -> float:
        return self.seconds_left * self.orders.jobs / (len(self.order) + self.orders.jobs)

    def _limit(self, test: Test) -> float:
        return max(self._selection.budget * _LIMITS[self.order.importance(test)], self._fair_share())

    def _has_had_its_time(self, test: Test, seconds: float) -> bool:
        """A test is stopped early only to make room for another."""
        return self.ends_at is not None and len(self.order) > 0 and seconds > self._limit(test)

    def settle(self, outcome: Outcome) -> None:
        test = outcome.test
        if outcome.answer.exit:
            emit(Stopped(test.name))
            pytest.exit(*outcome.answer.exit)
        ending = self.ending_of(outcome)
        self.order.learn(test, outcome.seconds, outcome.launches, ending)
        self._second_tries.seconds_by_test[test.number] = outcome.seconds
        if ending is None:
            self._put_off(outcome)
            return
        self.outcomes[test] = outcome, ending
        self._pass_on(self.items[test.number], self._reports_of(outcome, ending))
        outcome.answer.reports = []
        is_a_new_failure = ending.status in BROKEN and not ending.passed_on_rerun and test.name not in self.orders.known
        self._early_end.note(outcome.launches, is_a_new_failure=is_a_new_failure)
        if is_a_new_failure:
            self._seconds_of_failures += outcome.seconds
            if self.orders.retries:
                self._second_tries.note(outcome, ending)
        else:
            outcome.history = []

    def _put_off(self, outcome: Outcome) -> None:
        test = outcome.test
        emit(Stopped(test.name))
        if outcome.ending != "slow":
            if outcome.had_company and test not in self._given_up:
                self._large.append(test)
            elif self.ends_at:
                self._given_up[test] = "large"
            else:
                emit(Finished(id=test.name, status="crashed", seconds=outcome.seconds, message="it ran out of memory"))
                emit(OutOfMemory(test.name))
        elif outcome.seconds >= self.orders.timeout:
            self._given_up[test] = "slow"
        elif test not in self._given_up and outcome.seconds > self._selection.budget * _LIMITS[0]:
            self._slow.append(test)

    def ending_of(self, outcome: Outcome) -> Finished | None:
        """Return None if the test got no verdict, for lack of time or of memory."""
        if outcome.ending == "done":
            reports = self._parsed(outcome.answer.reports)
            if any(getattr(each, "is_out_of_memory", False) for each in reports):
                return None
            return self._reporter.ending_of(self.items[outcome.test.number].nodeid, reports)
        if outcome.ending in ("slow", "large"):
            return None
        name, is_late = outcome.test.name, outcome.ending == "hung"
        return crashes.ending(
            name, outcome.seconds, outcome.cause, outcome.last_words, self.orders.root, is_late=is_late
        )

    def _reports_of(self, outcome: Outcome, ending: Finished) -> list[Any]:
        if outcome.ending == "done":
            return self._parsed(outcome.answer.reports)
        item = self.items[outcome.test.number]
        failure = pytest.TestReport(item.nodeid, item.location, {}, "failed", ending.message, "call", ending=ending)
        return [failure, pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "teardown")]

    def _parsed(self, reports: Sequence[dict[str, Any]]) -> list[Any]:
        config = self._session.config
        return [
            config.hook.pytest_report_from_serializable(config=config, data=copy.deepcopy(each)) for each in reports
        ]

    def _pass_on(self, item: pytest.Item, reports: Sequence[Any]) -> None:
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)

    def _pass_on_late_reports(self) -> None:
        """Blame a fixture's failed teardown on the test that pytest would, whichever a worker happened to run last."""
        candidates = self.chosen if len(self.orders.loads) > 1 else self.tests  # no shard reports another's test
        for report in self._parsed(self.pool.late_reports):
            file = report.nodeid.partition("::")[0]
            items = [self.items[each.number] for each in candidates]
            if not hasattr(report, "is_of_the_session"):
                items = [each for each in items if each.nodeid.partition("::")[0] == file]
            report.nodeid, report.location = items[-1].nodeid, items[-1].location
            self._pass_on(items[-1], [report])
