"""Reports each test to the host as it starts and ends, so that a crash has an owner."""

from __future__ import annotations

import faulthandler
import os
import time
from collections.abc import Iterator
from typing import Any

import pytest

from fa_ci.records.events import clip, emit
from fa_ci.records.suites import SuiteOrders

_OWNER = "FA_CI_SUITE_OWNER"
_STDERR = os.dup(2)  # before pytest captures it


def pytest_configure(config: pytest.Config) -> None:
    orders = SuiteOrders.current()
    is_xdist_worker = hasattr(config, "workerinput")
    if orders is None or (os.environ.get(_OWNER) and not is_xdist_worker):
        return  # a pytest that one of the tests started
    os.environ[_OWNER] = str(os.getpid())
    config.add_cleanup(lambda: os.environ.update({_OWNER: ""}))
    config.pluginmanager.register(Selector(config, orders))
    if not is_xdist_worker:
        config.pluginmanager.register(Reporter(config, orders))


class _Plugin:
    def __init__(self, config: pytest.Config, orders: SuiteOrders) -> None:
        self.config = config
        self.orders = orders

    def name(self, nodeid: str) -> str:
        """The id as seen from the source's root, wherever pytest put its own."""
        file, separator, rest = nodeid.partition("::")
        path = self.config.rootpath / file
        return (
            f"{path.relative_to(self.orders.root)}{separator}{rest}"
            if path.is_relative_to(self.orders.root)
            else nodeid
        )


class Selector(_Plugin):
    """Chooses the tests, and ends the process when one passes its deadline."""

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        chosen = self.orders.select([self.name(item.nodeid) for item in items])
        self.config.hook.pytest_deselected(items=[item for item in items if self.name(item.nodeid) not in chosen])
        items[:] = [item for item in items if self.name(item.nodeid) in chosen]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self) -> Iterator[None]:
        # A watchdog thread in C: it also fires while a hung kernel holds the interpreter's lock.
        faulthandler.dump_traceback_later(self.orders.timeout, exit=True, file=_STDERR)
        yield

    pytest_runtest_teardown = pytest_runtest_setup  # pytest cancels the watchdog after a failure

    def pytest_runtest_logfinish(self) -> None:
        faulthandler.cancel_dump_traceback_later()


class Reporter(_Plugin):
    def __init__(self, config: pytest.Config, orders: SuiteOrders) -> None:
        super().__init__(config, orders)
        self.reports: dict[str, list[pytest.TestReport]] = {}
        self.started: dict[str, float] = {}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            status = "failed" if report.failed else "skipped"
            emit("finish", id=self.name(report.nodeid), status=status, seconds=0, message=_message(report))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        emit("collected", ids=[self.name(item.nodeid) for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        emit("collected", ids=list(map(self.name, ids)))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.started[nodeid] = time.time()
        emit("start", id=self.name(nodeid), time=self.started[nodeid])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.setdefault(report.nodeid, []).append(report)
        if report.when not in ("setup", "call", "teardown"):  # how xdist tells of a worker that died
            seconds = time.time() - self.started.get(report.nodeid, time.time())
            status = "timeout" if seconds >= self.orders.timeout else "crashed"
            emit("finish", id=self.name(report.nodeid), status=status, seconds=seconds, message=_message(report))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        reports = self.reports.pop(nodeid, [])
        failed = [report for report in reports if report.failed]
        ran = any(report.when == "call" and report.passed for report in reports)
        telling = failed or ([] if ran else [report for report in reports if report.skipped])
        emit(
            "finish",
            id=self.name(nodeid),
            status="failed" if failed else "passed" if ran else "skipped",
            seconds=sum(report.duration for report in reports),
            message=_message(telling[0]) if telling else "",
        )

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # In a shard, a retry or a restart, the first of `pytest a && pytest b` can have nothing left to run.
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self.orders.leaves_out_tests:
            session.exitstatus = pytest.ExitCode.OK


def _message(report: Any) -> str:
    """The cause first, then the traceback."""
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}"
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2]).removeprefix("Skipped: ")
    text = report.longreprtext
    crash = getattr(report.longrepr, "reprcrash", None)
    marked = [line[1:].strip() for line in text.splitlines() if line.startswith("E ")]
    cause = crash.message if crash else marked[-1] if marked else ""
    return f"{clip(cause, 1000)}\n\n{clip(text, 3000)}".strip()
