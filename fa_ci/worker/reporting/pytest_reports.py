"""Reports each test to the host as it starts and ends, so that a crash has an owner."""

from __future__ import annotations

import collections
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pytest

from fa_ci.records.events import Collected, Finished, PytestEnded, Started, StoppedEarly
from fa_ci.records.messages import emit
from fa_ci.records.result import CaseStatus, Evidence
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.text import clip
from fa_ci.worker.reporting.pytest_calls import Call, Plugin


class Reporter(Plugin):
    def __init__(self, config: pytest.Config, orders: SuiteOrders, call: Call) -> None:
        super().__init__(config, orders, call)
        self.reports: dict[str, list[pytest.TestReport]] = {}
        self.started: dict[str, float] = {}
        self.has_met_a_gap = False
        self.unannounced: dict[str, None] = {}  # the tests that may or may not get their turn

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            if report.failed:
                self.call.note([self.from_the_root(report.nodeid)])
            self._tell(self._ending(report.nodeid, "failed" if report.failed else "skipped", 0, report), [report])

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.pytest_xdist_node_collection_finished([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        names, orders = [self.name(each) for each in ids], self.orders
        if (orders.selection and orders.selection.ends_at) or orders.exploring == "only":
            self.unannounced = dict.fromkeys(names)
        emit(Collected([], candidates=len(names)) if self.unannounced else Collected(names))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.started[nodeid] = time.time()
        emit(Started(self.name(nodeid), self.started[nodeid]))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.setdefault(report.nodeid, []).append(report)
        if report.when not in ("setup", "call", "teardown"):  # how xdist tells of a worker that died
            seconds = time.time() - self.started.get(report.nodeid, time.time())
            status: CaseStatus = "timeout" if seconds >= self.orders.timeout else "crashed"
            emit(Finished(id=self.name(report.nodeid), status=status, seconds=seconds, message=_message(report)))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        reports = self.reports.get(nodeid, [])
        if ending := self.ending_of(nodeid, reports):
            self.reports.pop(nodeid, None)
            self._tell(ending, reports)

    def ending_of(self, nodeid: str, reports: Sequence[Any]) -> Finished | None:
        """Return None if a plugin is about to try the test again."""
        failed = [report for report in reports if report.failed]
        if failed and hasattr(failed[0], "ending"):  # its process has died
            ending: Finished = failed[0].ending
            return ending
        seconds = sum(report.duration for report in reports)
        has_met_a_gap = any(hasattr(report, "needs_gpu") for report in reports)
        has_passed = any(report.when == "call" and report.passed for report in reports) and not has_met_a_gap
        if failed:
            return replace(self._ending(nodeid, "failed", seconds, failed[0]), evidence=_evidence_of_all(failed))
        skipped = sorted((each for each in reports if each.skipped), key=lambda each: not hasattr(each, "needs_gpu"))
        if (rerun := next((each for each in reports if str(each.outcome) == "rerun"), None)) and not skipped:
            return replace(self._ending(nodeid, "failed", seconds, rerun), passed_on_rerun=True) if has_passed else None
        if has_passed:
            return self._ending(nodeid, "passed", seconds, None)
        return self._ending(nodeid, "skipped", seconds, next(iter(skipped), None))

    def _ending(self, nodeid: str, status: CaseStatus, seconds: float, telling: Any) -> Finished:
        """`telling` is the report that says why it did not pass."""
        needs_gpu = getattr(telling, "needs_gpu", "")
        return Finished(
            id=self.name(nodeid),
            status="unsupported" if needs_gpu else status,
            seconds=seconds,
            message=_message(telling) if telling else "",
            source=getattr(telling, "source", ""),
            needs_gpu=needs_gpu,
        )

    def _tell(self, ending: Finished, reports: Sequence[Any]) -> None:
        why = next((each.stopped_early for each in reports if hasattr(each, "stopped_early")), None)
        self.has_met_a_gap |= bool(ending.needs_gpu or why)
        if why and ending.status == "skipped":
            emit(StoppedEarly(what=ending.id, why=why))
        self.unannounced.pop(ending.id, None)
        emit(ending)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # In a shard, a retry or a restart, the first of `pytest a && pytest b` can have nothing left to run.
        # So can one whose only file needs a GPU to be imported.
        has_excuse = (self.orders.leaves_out_tests and self.call.has_collected) or self.has_met_a_gap
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and has_excuse:
            session.exitstatus = pytest.ExitCode.OK
        if session.shouldfail or session.shouldstop or session.exitstatus == pytest.ExitCode.INTERRUPTED:
            emit(Collected(list(self.unannounced)))  # it was not for lack of time that they did not run
        emit(PytestEnded(self.call.number, int(session.exitstatus)))


def _evidence_of_all(failed: Sequence[Any]) -> list[Evidence]:
    """Give each subtest that failed, and the teardown, evidence of its own. Else the first would hide the others."""
    found = []
    namesakes: collections.Counter[str] = collections.Counter()
    for report in failed:
        if report is not failed[0] and not hasattr(report, "evidence"):
            continue  # pytest's remark that the test has subtests that failed
        part = "teardown" if report.when == "teardown" else _name_of_subtest(report)
        namesakes[part] += 1
        evidence = Evidence(**getattr(report, "evidence", {}))
        evidence.part = part if namesakes[part] == 1 else f"{part} #{namesakes[part]}"
        evidence.cause = "" if report is failed[0] else report.cause
        found.append(evidence)
    return found


def _name_of_subtest(report: Any) -> str:
    if not hasattr(report, "context"):
        return ""
    words = [report.context.msg, *(f"{name}={value}" for name, value in report.context.kwargs.items())]
    return re.sub(r" at 0x\w+|tensor\(.*", "", " ".join(" ".join(filter(None, words)).split()))[:200] or "a subtest"


def _message(report: Any) -> str:
    """Word a report with the cause first, and then the traceback."""
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}"
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2]).removeprefix("Skipped: ")
    text = report.longreprtext
    crash = getattr(report.longrepr, "reprcrash", None)
    last_marked = next((line[1:].strip() for line in reversed(text.splitlines()) if line.startswith("E ")), "")
    cause = crash.message if crash else last_marked
    return f"{getattr(report, 'cause', None) or clip(cause, 1000)}\n\n{clip(text, 3000)}".strip()
