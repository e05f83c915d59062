"""Runs a test with other values of its parameters, and judges what comes of it.

An exception from the package or the test is a refusal, and a tolerance that is just missed is nothing.
"""

from __future__ import annotations

import functools
import re
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any
from unittest import mock

import pytest

from fa_ci.records import findings
from fa_ci.records.events import Event, Launched, of_kind
from fa_ci.records.result import Finding
from fa_ci.worker.evidence import failures as evidence
from fa_ci.worker.evidence import watching
from fa_ci.worker.evidence.operands import Check
from fa_ci.worker.exploring import trials, variations
from fa_ci.worker.exploring.relations import KNOB, Relations, sizes_in
from fa_ci.worker.exploring.trials import RunTheTest, Trials
from fa_ci.worker.exploring.variations import Changes
from fa_ci.worker.pool import internals
from fa_ci.worker.sanitizer import reporting
from fa_ci.worker.tracebacks import failures, places, statements

FAR = 30  # times the error of the listed row
_LEAST_RELATIVE_ERROR = 0.1
_TOO_SMALL_FOR_ANY_TILE = re.compile(r">= ?(4|8|16|32)\b|greater than the start")


@dataclass
class _Run:
    reports: list[Any] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    error: BaseException | None = None

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        self.error = self.error or (call.excinfo.value if call.excinfo else None)

    @property
    def has_passed(self) -> bool:
        return all(each.passed for each in self.reports)

    @property
    def measures(self) -> dict[str, float]:
        return next(
            (each.evidence["measures"] for each in self.reports if each.failed and hasattr(each, "evidence")), {}
        )


@dataclass(frozen=True)
class OtherParameters:
    changes: Changes
    known: frozenset[object] = frozenset()  # the findings that need not be shrunk, since they have been told
    shrinks: bool = True

    def __call__(self, item: Any, run_the_test: RunTheTest) -> Trials:
        result = self._try(item, run_the_test, self.changes)
        result.findings = [each for each in result.findings if trials.identity(each) not in self.known]
        if self.shrinks and result.findings:
            result.findings[0] = self._shrunk(item, run_the_test, result.findings[0])
        return result

    def _shrunk(self, item: Any, run_the_test: RunTheTest, finding: Finding) -> Finding:
        """Undo each change that the finding does not need, and make the other sizes as small as it allows."""
        changes, rows = dict(self.changes), _rows_of(item)

        def smaller() -> Iterator[Changes]:
            for name in self.changes:
                fewer = {each: text for each, text in changes.items() if each != name}
                if fewer and Relations(rows).allow(_row(item, fewer)):
                    yield fewer
            for name, value in list(variations.smaller(rows, _row(item, changes), set(changes))):
                yield {**changes, name: repr(value)}

        for candidate in smaller():
            found = self._try(item, run_the_test, candidate).findings
            if same := next((each for each in found if trials.identity(each) == trials.identity(finding)), None):
                changes, finding = candidate, same
        return finding

    def _try(self, item: Any, run_the_test: RunTheTest, changes: Changes) -> Trials:
        row, run = _row(item, changes), _Run()
        item.config.pluginmanager.register(run)
        try:
            with mock.patch.dict(item.callspec.params, row), trials.aside() as run.events, watching.comparisons():
                run.reports = run_the_test()
        finally:
            item.config.pluginmanager.unregister(run)
        moved = sizes_in({name: row[name] for name in changes}).values()
        is_judged = run.has_passed or run.measures.get("elements", 0) > 1
        errors = trials.errors_among(run.events)
        refusals = [each for each in errors if each.kind == findings.REFUSED_LAUNCH.name]
        if is_judged:
            found = [each for each in errors if each not in refusals]
            found = found or ([] if run.has_passed else _if_far_off(item, run_the_test, run, has_a_one=1 in moved))
        else:
            is_a_shape = all(_is_of_the_shape(name, row[name]) for name in changes)
            found = _if_refused_too_late(run, refusals) if is_a_shape else []
        test = next((each.test for each in of_kind(Launched, run.events)), "")
        return Trials(
            tried=1,
            refused=not is_judged and not found,
            findings=[_described(each, item, test, changes) for each in found],
            marks={mark for each in of_kind(Launched, run.events) for mark in each.marks if is_judged},
        )


@functools.cache
def _rows_of(item: pytest.Item) -> list[dict[str, object]]:
    return [each.callspec.params for each in internals.siblings_of(item)]


def _listed(item: pytest.Item, name: str) -> list[object]:
    return [each.get(name) for each in _rows_of(item)]


def _row(item: Any, changes: Changes) -> dict[str, object]:
    row = dict(item.callspec.params)
    for name, text in changes.items():
        if name not in row:
            raise ValueError(f"{item.name} has no parameter '{name}'")
        row[name] = variations.value_of(text, functools.partial(_listed, item, name))
    return row


def _is_of_the_shape(name: str, value: object) -> bool:
    return not KNOB.search(name) and (bool(sizes_in({name: value})) or isinstance(value, bool))


def _described(finding: Finding, item: Any, test: str, changes: Changes) -> Finding:
    listed = item.callspec.params
    before = {name: variations.text_of(value, [value]) for name, value in listed.items()}
    return replace(
        finding,
        test=test,
        variation=", ".join(f"{name} from {before[name]} to {text}" for name, text in changes.items()),
        varied=[f"{name}={text}" for name, text in changes.items()],
        row=", ".join(f"{name}={text}" for name, text in (before | changes).items()),
    )


def _if_refused_too_late(run: _Run, by_the_gpu: list[Finding]) -> list[Finding]:
    """The package has accepted the shape if it got as far as a launch. `tl.static_assert` is its own refusal."""
    kind = findings.WRONG_WHEN_VARIED
    if run.error is None or not any(each.failed for each in run.reports):
        return []
    if by_the_gpu:
        message = f"The package accepts this shape, and the GPU refuses its launch. {by_the_gpu[0].message}"
        return [replace(by_the_gpu[0], kind=kind.name, severity=kind.severity, message=message)]
    errors, cause = places.chain(run.error), failures.cause(run.error).partition("\n")[0]
    is_the_compilers = any(
        hasattr(each, "error_message") or "Triton's compiler refuses" in str(each) for each in errors
    )
    is_meant = any(type(each).__name__ == "CompileTimeAssertionFailure" for each in errors)
    frames = (frame for frame, _ in traceback.walk_tb(run.error.__traceback__) if frame.f_code.co_name == "_specialise")
    kernel = next((frame.f_locals["kernel"] for frame in frames), None)
    if kernel is None or not is_the_compilers or is_meant or _TOO_SMALL_FOR_ANY_TILE.search(cause):
        return []
    message = f"The package accepts this shape, and its kernel does not compile. {cause}"
    return [reporting.finding(kind, kernel.__name__, failures.place(run.error), message)]


def _if_far_off(item: Any, run_the_test: RunTheTest, run: _Run, *, has_a_one: bool) -> list[Finding]:
    """With a size of 1, many references divide by zero themselves."""
    measures, launches = run.measures, of_kind(Launched, run.events)
    steps = traceback.walk_tb(run.error.__traceback__) if run.error else ()
    place = next((places.Place(frame.f_code.co_filename, line) for frame, line in steps if _is_in(frame, item)), None)
    if place is None or not launches:
        return []
    if measures.get("not_finite") and not has_a_one:
        how = f"{measures['not_finite']:,} of {measures['elements']:,} values are NaN or infinite on one side alone"
    elif measures.get("relative_error", 1) > _LEAST_RELATIVE_ERROR and measures.get("largest_error", 0) > 1e-3:
        listed = _error_of_the_listed_row(run_the_test, place)
        if measures["largest_error"] < FAR * listed or (not listed and measures.get("relative_error", 1) < 0.5):
            return []
        how = f"it is off by up to {measures['largest_error']:.3g}, where the listed row is off by {listed:.3g}"
    else:
        return []
    kernels = list(dict.fromkeys(each.kernel for each in launches))
    message = f"The test's own comparison fails: {how}. It launched {', '.join(kernels[:8])}."
    return [reporting.finding(findings.WRONG_WHEN_VARIED, kernels[-1], place, message)]


def _is_in(frame: FrameType, item: pytest.Item) -> bool:
    return frame.f_code.co_filename == str(item.path)


def _error_of_the_listed_row(run_the_test: RunTheTest, place: places.Place) -> float:
    """Run the test as it is listed, and measure what the same statement compares."""
    statement, errors = statements.at(place.file, place.line), [0.0]

    def is_there(frame: FrameType) -> bool:
        is_in_the_file = frame.f_code.co_filename == place.file
        return is_in_the_file and statement is not None and statement == statements.at(place.file, frame.f_lineno)

    def on_a_line(frame: FrameType, event: str, _: object) -> Any:
        if event == "line" and statement and is_there(frame):
            errors.append(Check(frame, statement).measures().get("largest_error", 0))
        return on_a_line

    def on_a_call(frame: FrameType, event: str, _: object) -> Any:
        if frame.f_code.co_name.startswith("assert") and any(is_there(each) for each, _ in traceback.walk_stack(frame)):
            errors.append(evidence.of_an_assertions_arguments(frame).get("largest_error", 0))
        return on_a_line if frame.f_code.co_filename == place.file else None

    with trials.aside():
        sys.settrace(on_a_call)
        try:
            run_the_test()
        finally:
            sys.settrace(None)
    return max(errors)
