"""Chooses pytest's tests, and has them run: in a pool where that is possible, and else by pytest itself."""

from __future__ import annotations

import faulthandler
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from fa_ci.records.events import LeftOut
from fa_ci.records.messages import emit
from fa_ci.records.suites import VARY_OPTION, SuiteOrders
from fa_ci.worker.pool import internals, order
from fa_ci.worker.pool.foreman import Foreman
from fa_ci.worker.pool.rows import Test
from fa_ci.worker.reporting.pytest_calls import Call, Plugin
from fa_ci.worker.reporting.pytest_reports import Reporter

_STDERR = os.dup(2)  # before pytest captures it
_START = time.time()
# These options need the tests in pytest's own process.
_IN_PROCESS = ("collectonly", "usepdb", "trace", "cov_source", "setuponly", "setupplan", "stepwise", "forked")


class Runner(Plugin):
    def __init__(self, config: pytest.Config, orders: SuiteOrders, call: Call, reporter: Reporter | None) -> None:
        """A worker of xdist has no reporter."""
        super().__init__(config, orders, call)
        self._reporter = reporter
        self._suite: list[tuple[Test, pytest.Item]] = []
        self._is_pooled = False
        self._ends_at = orders.selection.ends_at if orders.selection else None
        if orders.selection and self._ends_at:  # the later calls of pytest need time too
            self._ends_at = _START + (self._ends_at - _START) / max(orders.selection.calls - call.number + 1, 1)
        self._ignored = {Path(orders.root, each) for each in orders.ignored}
        self._needed_files = {each.partition("::")[0].partition(" (call ")[0] for each in orders.only or ()}

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        name = self.from_the_root(str(collection_path))
        if self.call.distinct(name) in self.orders.done:  # it could not be imported, and would hold all others back
            self.call.note([name])
            return True
        is_needless = not self.orders.collects_all and collection_path.is_file() and name not in self._needed_files
        return True if collection_path in self._ignored or is_needless else None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        self.call.note(self.from_the_root(item.nodeid) for item in items)
        self._suite = [(self._as_a_test(item, number), item) for number, item in enumerate(items)]
        sharing = {test.name for test, item in self._suite if internals.has_a_shared_fixture(item)}
        chosen = self.orders.select([test.name for test, _ in self._suite], sharing)
        tests = [test for test, _ in self._suite if test.name in chosen]
        self._is_pooled = self._can_fork()
        if self.orders.selection and not self._is_pooled:
            tests = order.all_at_once(tests, self.orders.selection)
        self.config.hook.pytest_deselected(items=[item for test, item in self._suite if test.name not in chosen])
        items[:] = [self._suite[test.number][1] for test in tests]

    def _as_a_test(self, item: pytest.Item, number: int) -> Test:
        group = item.get_closest_marker("xdist_group")
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        return Test(self.name(item.nodeid), number, parameters, f"{group.args} {group.kwargs}" if group else "")

    def _can_fork(self) -> bool:
        """A fork would lack the threads that importing the tests has started."""
        has_threads = any(not each.daemon for each in threading.enumerate() if each is not threading.main_thread())
        needs_its_process = any(self.config.getoption(name, None) for name in _IN_PROCESS)
        return bool(self.orders.jobs and self._reporter) and not has_threads and not needs_its_process

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if asked := self.config.getoption(VARY_OPTION):
            from fa_ci.worker.exploring import repeating  # only now, because most runs never need it

            return repeating.here(session, asked, self.name)
        if not (self._is_pooled and self._reporter):
            return None
        foreman = Foreman(session, self._suite, self.orders, self._reporter, self._ends_at, time.time() - _START)
        with foreman.pool:
            if self.orders.exploring != "no" or self.orders.variations:
                from fa_ci.worker.exploring import explorer

                explorer.run_beside_the_tests(foreman)
            else:
                foreman.run_tests()
            foreman.finish()
        if session.shouldfail or session.shouldstop:
            raise session.Failed(session.shouldfail) if session.shouldfail else session.Interrupted(session.shouldstop)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        if self._is_pooled or self._ends_at is None or time.time() < self._ends_at:
            return None
        emit(LeftOut([self.name(item.nodeid)], "budget"))
        return True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self) -> Iterator[None]:
        if not self._is_pooled:
            self.orders.start_the_watchdog(_STDERR)
        yield

    pytest_runtest_teardown = pytest_runtest_setup  # pytest cancels the watchdog after a failure

    def pytest_runtest_logfinish(self) -> None:
        faulthandler.cancel_dump_traceback_later()
