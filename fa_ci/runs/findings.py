"""Puts what the sanitizer reports during one stage into the result."""

import threading
from collections.abc import Hashable

from fa_ci.analysis import findings
from fa_ci.records.events import Event, Found, GapMet, Reached, Unseen
from fa_ci.records.result import Coverage, Finding, Result
from fa_ci.reports import findings as wording


class Collector:
    def __init__(self, result: Result) -> None:
        self._result = result
        self._all = {findings.identity(each): each for each in result.findings}  # an earlier stage's too
        self._met: dict[Hashable, Finding] = {}
        self._lock = threading.Lock()
        self.stopped_by_gaps: list[str] = []

    def __call__(self, event: Event) -> None:
        with self._lock:
            if isinstance(event, Found):
                self._add(event.finding)
            elif isinstance(event, Unseen) and not event.is_harmless:
                self._result.leave_out("process-unseen", what=event.what, why=event.why)
            elif isinstance(event, GapMet):
                self._note_gap(event)
            elif isinstance(event, Reached):
                part = Coverage(
                    kernel=event.kernel,
                    source=event.source,
                    ran=True,
                    configurations=event.configurations,
                    checked=event.checked,
                    unchecked=event.unchecked,
                )
                self._result.coverage = findings.joined_coverage([*self._result.coverage, part])

    def _note_gap(self, event: GapMet) -> None:
        """The reports leave out a gap that a test has already named."""
        if event.has_stopped:
            self.stopped_by_gaps.append(event.gap)
        if event.gap not in self._result.not_emulated:
            self._result.not_emulated.append(event.gap)

    def _add(self, finding: Finding) -> None:
        key = findings.identity(finding)
        if key in self._all:
            findings.absorb(self._all[key], finding)
        else:
            self._all[key] = finding
            self._result.findings.append(finding)
        self._met[key] = self._all[key]

    @property
    def met(self) -> list[Finding]:
        return list(self._met.values())

    def problem(self) -> str | None:
        """Say why the stage has not passed."""
        blocking = [finding for finding in self.met if finding.blocks]
        if not blocking:
            return None
        more = f", and {len(blocking) - 1:,} more" if len(blocking) > 1 else ""
        return f"{wording.headline(blocking[0])}, at {blocking[0].source}{more}"
