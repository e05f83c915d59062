"""Tells the host of findings, and of which autotune configurations have run."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from fa_ci.records.events import Found, Tuned
from fa_ci.records.findings import Kind
from fa_ci.records.messages import emit
from fa_ci.records.result import Evidence, Finding, Severity
from fa_ci.records.variables import TEST_VARIABLE
from fa_ci.worker.tracebacks import places, statements
from fa_ci.worker.tracebacks.places import Place

before_a_test_ends: list[Callable[[], None]] = []
_is_muted = ContextVar("is_muted", default=False)
_printed: set[object] = set()
_tuned: set[object] = set()


def finding(
    kind: Kind,
    kernel: str,
    place: Place | None,
    message: str,
    *,
    argument: str = "",
    severity: Severity | None = None,
    count: int = 1,
    measures: Mapping[str, float] = {},
    parts: Sequence[str] = ("",),
    script: str = "",
    avoided_by: str = "",
) -> Finding:
    """`parts` are the autotune configurations that have the fault."""
    statement = statements.at(place.file, place.line) if place else None
    is_in_a_body = statement and statement.around  # else the line is that of the kernel's definition
    function, text = (statement.function, statement.text) if statement and is_in_a_body else (kernel, "")
    return Finding(
        kind=kind.name,
        severity=severity or kind.severity,
        kernel=kernel,
        source=str(place or ""),
        message=message,
        test=os.environ.get(TEST_VARIABLE, ""),
        count=count,
        argument=argument,
        statement=place.code if place else "",
        evidence=[Evidence(part=part, function=function, statement=text, measures=dict(measures)) for part in parts],
        script=script,
        avoided_by=avoided_by,
    )


def report(kind: Kind, kernel: str, place: Place | None, message: str, **details: Any) -> None:
    """Tell of a `finding`."""
    if is_muted():
        return
    found = finding(kind, kernel, place, message, **details)
    emit(Found(found))
    if (kind, kernel, place) not in _printed:  # for the log
        _printed.add((kind, kernel, place))
        print(f"fa-ci: {found.severity}: {kernel} {kind.title}, at {place}. {message}", file=sys.stderr)


def is_muted() -> bool:
    return _is_muted.get()


@contextmanager
def muted() -> Iterator[None]:
    """Report nothing of the launches that fa-ci makes up, which can differ from run to run."""
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)


def tuned(kernel: Any, settings: Sequence[str], checked: Sequence[int]) -> None:
    """Give the settings of an autotuner's configurations, and say which have run."""
    key = (kernel.fn.__code__, len(settings), tuple(checked))
    if key not in _tuned:
        _tuned.add(key)
        unchecked = list(dict.fromkeys(each for at, each in enumerate(settings) if at not in checked))
        emit(Tuned(kernel.__name__, str(places.of_definition(kernel)), len(settings), list(checked), unchecked))


def start_test(name: str) -> None:
    os.environ[TEST_VARIABLE] = name  # so that its child processes know it too


def end_test() -> None:
    for settle in before_a_test_ends:
        settle()
    os.environ.pop(TEST_VARIABLE, None)
