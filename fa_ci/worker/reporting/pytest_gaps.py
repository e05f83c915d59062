"""A pytest plugin for runs with no GPU: a test that emulation stops has neither passed nor failed.

pytest is told that such a test was skipped, so that `-x` and `&&` go on. The host is told why.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

from fa_ci.records.suites import CANNOT_EMULATE
from fa_ci.worker import gaps
from fa_ci.worker.skipping import early_stops, unwritten


class Gaps:
    """For the test stage. It marks a report with `needs_gpu`."""

    def __init__(self, log: gaps.Log) -> None:
        self.log = log

    def pytest_runtest_logstart(self) -> None:
        self.log.take()  # one that an import met and caught is no test's

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        error = call.excinfo.value if call.excinfo else None
        has_compared_values = bool(getattr(report, "evidence", {}).get("measures"))
        if gap := gaps.in_the_way(self.log.take(), error, has_compared_values=has_compared_values):
            _skip(report, f"{CANNOT_EMULATE} {gap}", needs_gpu=gap)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed and (error := _error_of_collection(report)) and (gap := gaps.behind(error)):
            _skip(report, f"{CANNOT_EMULATE} {gap}", needs_gpu=gap)


class EarlyStops:
    """For the compile stage. It marks a report with `stopped_early`."""

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Guard the tests, and the helpers beside them."""
        folders = {str(item.path.parent) for item in session.items}
        for module in list(sys.modules.values()):
            if os.path.dirname(str(vars(module).get("__file__") if hasattr(module, "__dict__") else "")) in folders:
                early_stops.guard_functions_of(module)

    def pytest_runtest_logstart(self) -> None:
        unwritten.forget_reads()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed and call.excinfo is None:  # a strict xfail, whose comparison was made to agree
            report.outcome = "passed"
        elif call.excinfo and (why := early_stops.reason(call.excinfo.value)):
            _skip(report, why, stopped_early=why)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed and (error := _error_of_collection(report)) and (why := early_stops.reason(error)):
            _skip(report, why, stopped_early=why)


def _error_of_collection(report: Any) -> BaseException | None:
    call = getattr(report, "call", None)
    return call.excinfo.value if call and call.excinfo else None


def _skip(report: Any, reason: str, **marks: str) -> None:
    report.outcome = "skipped"
    report.longrepr = (report.fspath, 0, f"Skipped: {reason}")
    vars(report).pop("wasxfail", None)
    vars(report).update(marks)
