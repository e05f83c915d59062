"""What a variation has shown. Most that fail mean nothing, so the host hears of none until it has been judged."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest import mock

from fa_ci.records.events import Event, Found, WorkerFault, of_kind
from fa_ci.records.messages import Reader, emit
from fa_ci.records.result import Finding
from fa_ci.records.variables import EVENTS_VARIABLE
from fa_ci.worker.sanitizer import recompiles
from fa_ci.worker.sanitizer.compiled import checking

RunTheTest = Callable[[], list[Any]]  # gives pytest's reports


@dataclass
class Trials:
    tried: int = 0
    refused: int = 0
    left: int = 0
    findings: list[Finding] = field(default_factory=list)
    marks: set[str] = field(default_factory=set)  # of the branches and the specialisations that they reached


@contextlib.contextmanager
def aside() -> Iterator[list[Event]]:
    """Keep the events of this process and its children from the host. The list is filled at the end."""
    events: list[Event] = []
    with tempfile.NamedTemporaryFile(prefix="fa-ci-aside-") as file:
        try:
            with (
                mock.patch.dict(os.environ, {EVENTS_VARIABLE: file.name}),
                mock.patch.object(recompiles, "lengths", defaultdict(set)),
                checking.paused(),
            ):
                yield events
        finally:
            events += Reader(Path(file.name)).read()
    for fault in of_kind(WorkerFault, events):
        emit(fault)


def errors_among(events: list[Event]) -> list[Finding]:
    """They lose their measures, which depend on the variation that happens to meet them first."""
    errors = {identity(each.finding): each.finding for each in reversed(of_kind(Found, events))}
    return [
        replace(finding, evidence=[replace(each, measures={}) for each in finding.evidence])
        for finding in reversed(errors.values())
        if finding.severity == "error"
    ]


def identity(finding: Finding) -> Hashable:
    return finding.kind, finding.kernel, finding.source, finding.argument
