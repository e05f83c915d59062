"""Reports each test to the host as it starts and ends, so that a crash has an owner."""

from __future__ import annotations

import collections
import contextlib
import faulthandler
import os
import re
import time
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from fa_ci.records.events import Collected, Finished, PytestEnded, PytestStarted, Started, StoppedEarly
from fa_ci.records.messages import emit
from fa_ci.records.result import CaseStatus, Evidence
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.targets import Emulation
from fa_ci.records.text import clip
from fa_ci.worker import gaps
from fa_ci.worker.evidence import watching
from fa_ci.worker.evidence.failures import evidence_of
from fa_ci.worker.reporting import pytest_gaps
from fa_ci.worker.reporting.pytest_calls import Call
from fa_ci.worker.sanitizer import reporting
from fa_ci.worker.tracebacks import exhaustion, failures

_CALL_VARIABLE = "FA_CI_PYTEST_CALL"
_STDERR = os.dup(2)  # before pytest captures it


_CALL = pytest.StashKey[Call]()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Say that pytest has started, before a `conftest.py` can stop it."""
    orders, asked = SuiteOrders.current(), early_config.known_args_namespace
    is_inside_another = bool(os.environ.get(_CALL_VARIABLE))  # a test has started it, or it is a worker of xdist
    if orders is None or is_inside_another or asked.help or asked.version or asked.markers:
        return
    call = early_config.stash[_CALL] = Call.take_the_next(Path(orders.calls))
    os.environ[_CALL_VARIABLE] = str(call.number)
    early_config.add_cleanup(lambda: os.environ.update({_CALL_VARIABLE: ""}))
    emit(PytestStarted(call.number))


def pytest_configure(config: pytest.Config) -> None:
    orders, call = SuiteOrders.current(), config.stash.get(_CALL, None)
    is_xdist_worker = hasattr(config, "workerinput")
    if orders and is_xdist_worker:
        call = Call(Path(orders.calls), int(os.environ[_CALL_VARIABLE]))
    if orders is None or call is None:
        return
    config.pluginmanager.register(Selector(config, orders, call))
    config.pluginmanager.register(Explainer(config, orders, call))
    if not is_xdist_worker:
        config.pluginmanager.register(Reporter(config, orders, call))
    emulation = Emulation.current()
    if emulation and emulation.mode == "compile":
        config.pluginmanager.register(pytest_gaps.EarlyStops())
    elif emulation:
        resources = contextlib.ExitStack()
        config.add_cleanup(resources.close)
        config.pluginmanager.register(pytest_gaps.Gaps(resources.enter_context(gaps.logging())))


class _Plugin:
    def __init__(self, config: pytest.Config, orders: SuiteOrders, call: Call) -> None:
        self.config = config
        self.orders = orders
        self.call = call

    def name(self, nodeid: str) -> str:
        return self.call.distinct(self.from_the_root(nodeid))

    def from_the_root(self, nodeid: str) -> str:
        """Return the id as seen from the source's root, wherever pytest put its own."""
        file, separator, rest = nodeid.partition("::")
        path = self.config.rootpath / file
        return (
            f"{path.relative_to(self.orders.root)}{separator}{rest}"
            if path.is_relative_to(self.orders.root)
            else nodeid
        )


class Explainer(_Plugin):
    """Notes a failure's cause and its evidence on its report, in the process that has the exception."""

    def __init__(self, config: pytest.Config, orders: SuiteOrders, call: Call) -> None:
        super().__init__(config, orders, call)
        self.watched = {*orders.watched, *(orders.only or ())}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        with watching.comparisons() if self.name(item.nodeid) in self.watched else contextlib.nullcontext():
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed and call.excinfo:
            error = call.excinfo.value
            crash = getattr(report.longrepr, "reprcrash", None)
            # pytest words a failed `assert` better, but not an error of Triton's compiler.
            cause = crash.message if crash and not hasattr(error, "error_message") else failures.cause(error)
            place = failures.place(error)
            report.cause, report.source = failures.first_paragraph(cause, place), str(place or "")
            report.evidence = vars(evidence_of(error, str(item.path)))  # as plain data, which xdist can send
            exhaustion.tell_of(error, self.name(item.nodeid))

    def pytest_exception_interact(self, call: pytest.CallInfo[None], report: Any) -> None:
        if report.when == "collect" and call.excinfo:
            exhaustion.tell_of(call.excinfo.value, self.name(report.nodeid))


class Selector(_Plugin):
    """Chooses the tests, and ends the process when one passes its deadline."""

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Pass over a file that could not be imported before a restart. It would keep all others from running."""
        if self.name(str(collection_path)) not in self.orders.done:
            return None
        self.call.note([self.from_the_root(str(collection_path))])
        return True

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        self.call.note(self.from_the_root(item.nodeid) for item in items)
        chosen = self.orders.select([self.name(item.nodeid) for item in items])
        self.config.hook.pytest_deselected(items=[item for item in items if self.name(item.nodeid) not in chosen])
        items[:] = [item for item in items if self.name(item.nodeid) in chosen]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self) -> Iterator[None]:
        # A watchdog thread in C: it also fires while a hung kernel holds the interpreter's lock.
        faulthandler.dump_traceback_later(self.orders.timeout, exit=True, file=_STDERR)
        yield

    pytest_runtest_teardown = pytest_runtest_setup  # pytest cancels the watchdog after a failure

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        reporting.start_test(self.name(nodeid))

    def pytest_runtest_logfinish(self) -> None:
        reporting.end_test()
        faulthandler.cancel_dump_traceback_later()


class Reporter(_Plugin):
    def __init__(self, config: pytest.Config, orders: SuiteOrders, call: Call) -> None:
        super().__init__(config, orders, call)
        self.reports: dict[str, list[pytest.TestReport]] = {}
        self.started: dict[str, float] = {}
        self.has_met_a_gap = False
        self.rerun: dict[str, pytest.TestReport] = {}  # the first failure of each test that a plugin tries again

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            if report.failed:
                self.call.note([self.from_the_root(report.nodeid)])
            self.finish(report.nodeid, "failed" if report.failed else "skipped", 0, report)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        emit(Collected([self.name(item.nodeid) for item in session.items]))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        emit(Collected([self.name(each) for each in ids]))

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
        reports = self.reports.pop(nodeid, [])
        for report in reports:
            if str(report.outcome) == "rerun":
                self.rerun.setdefault(nodeid, report)
        failed = [report for report in reports if report.failed]
        met_a_gap = any(hasattr(report, "needs_gpu") for report in reports)
        ran = any(report.when == "call" and report.passed for report in reports) and not met_a_gap
        seconds = sum(report.duration for report in reports)
        if failed:
            self.finish(nodeid, "failed", seconds, failed[0], evidence=_evidence_of_all(failed))
        elif nodeid in self.rerun:
            if ran:  # else the next try is still to come
                self.finish(nodeid, "failed", seconds, self.rerun[nodeid], passed_on_rerun=True)
        elif ran:
            self.finish(nodeid, "passed", seconds, None)
        else:
            skipped = sorted(
                (each for each in reports if each.skipped), key=lambda each: not hasattr(each, "needs_gpu")
            )
            self.finish(nodeid, "skipped", seconds, next(iter(skipped), None))

    def finish(
        self,
        nodeid: str,
        status: CaseStatus,
        seconds: float,
        telling: Any,
        *,
        passed_on_rerun: bool = False,
        evidence: Sequence[Evidence] = (),
    ) -> None:
        """Report a test's end. `telling` is the report that says why it did not pass."""
        needs_gpu = getattr(telling, "needs_gpu", "")
        self.has_met_a_gap |= bool(needs_gpu) or hasattr(telling, "stopped_early")
        if why := getattr(telling, "stopped_early", None):
            emit(StoppedEarly(what=self.name(nodeid), why=why))
        emit(
            Finished(
                id=self.name(nodeid),
                status="unsupported" if needs_gpu else status,
                seconds=seconds,
                message=_message(telling) if telling else "",
                source=getattr(telling, "source", ""),
                needs_gpu=needs_gpu,
                passed_on_rerun=passed_on_rerun,
                evidence=list(evidence),
            )
        )

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # In a shard, a retry or a restart, the first of `pytest a && pytest b` can have nothing left to run.
        # So can one whose only file needs a GPU to be imported.
        has_excuse = (self.orders.leaves_out_tests and self.call.has_collected) or self.has_met_a_gap
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and has_excuse:
            session.exitstatus = pytest.ExitCode.OK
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
