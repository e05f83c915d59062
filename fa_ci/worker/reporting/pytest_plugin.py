"""The plugin that every pytest of a run loads. It registers the others that the run needs."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from fa_ci.records.events import PytestStarted
from fa_ci.records.messages import emit
from fa_ci.records.suites import VARY_OPTION, SuiteOrders
from fa_ci.records.targets import Emulation
from fa_ci.worker import gaps
from fa_ci.worker.evidence import watching
from fa_ci.worker.evidence.failures import evidence_of
from fa_ci.worker.pool import serving
from fa_ci.worker.reporting import pytest_gaps
from fa_ci.worker.reporting.pytest_calls import Call, Plugin
from fa_ci.worker.reporting.pytest_reports import Reporter
from fa_ci.worker.reporting.pytest_running import Runner
from fa_ci.worker.sanitizer import reporting
from fa_ci.worker.tracebacks import exhaustion, failures

_CALL_VARIABLE = "FA_CI_PYTEST_CALL"
_CALL = pytest.StashKey[Call]()
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        VARY_OPTION,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="Give a parameter of the test another value. `:layouts` repeats its calls in other layouts.",
    )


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
    if orders.jobs:  # threads would only make the workers fight for the cores
        os.environ.update(dict.fromkeys(_THREADS, "1"))
    emit(PytestStarted(call.number))


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Iterator[None]:
    """xdist can neither change the order of its tests nor stop one, so the pool takes its place if that is needed."""
    orders = SuiteOrders.current()
    needs_the_pool = orders and ((orders.selection and orders.selection.ends_at) or orders.exploring != "no")
    if orders and orders.jobs and needs_the_pool and _CALL in config.stash and hasattr(config.option, "numprocesses"):
        config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []
    yield


def pytest_configure(config: pytest.Config) -> None:
    orders, call = SuiteOrders.current(), config.stash.get(_CALL, None)
    is_xdist_worker = hasattr(config, "workerinput")
    if orders and is_xdist_worker:
        call = Call(Path(orders.calls), int(os.environ[_CALL_VARIABLE]))
    if orders is None or call is None:
        return
    reporter = None if is_xdist_worker else Reporter(config, orders, call)
    for plugin in filter(None, [Runner(config, orders, call, reporter), Explainer(config, orders, call), reporter]):
        config.pluginmanager.register(plugin)
    if reporter:  # the foreman decides which runs of a test count
        serving.at_the_start.append(lambda _: config.pluginmanager.unregister(reporter))
    emulation = Emulation.current()
    if emulation and emulation.mode == "compile":
        config.pluginmanager.register(pytest_gaps.EarlyStops())
    elif emulation:
        resources = contextlib.ExitStack()
        config.add_cleanup(resources.close)
        of_gaps = pytest_gaps.Gaps(resources.enter_context(gaps.logging()))
        serving.at_the_start.append(lambda own: setattr(of_gaps, "log", own.enter_context(gaps.logging())))
        config.pluginmanager.register(of_gaps)


class Explainer(Plugin):
    """Notes a failure's cause and its evidence on its report, in the process that has the exception."""

    def __init__(self, config: pytest.Config, orders: SuiteOrders, call: Call) -> None:
        super().__init__(config, orders, call)
        self.watched = {*orders.watched, *(orders.only or ())}
        self.is_in_a_pool = False
        serving.at_the_start.append(lambda _: setattr(self, "is_in_a_pool", True))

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
            if self.is_in_a_pool:  # the foreman may find room for it
                report.is_out_of_memory = exhaustion.is_of_the_host(error)
            else:
                exhaustion.tell_of(error, self.name(item.nodeid))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        reporting.start_test(self.name(nodeid))

    def pytest_runtest_logfinish(self) -> None:
        reporting.end_test()

    def pytest_exception_interact(self, call: pytest.CallInfo[None], report: Any) -> None:
        if report.when == "collect" and call.excinfo:
            exhaustion.tell_of(call.excinfo.value, self.name(report.nodeid))
