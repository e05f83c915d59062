"""Puts what the sanitizer reports during one stage into the result."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import replace

from fa_ci.analysis import findings
from fa_ci.records.events import Event, Found, GapMet, Reached, Unseen
from fa_ci.records.result import Coverage, Evidence, Finding, Result
from fa_ci.reports import findings as wording


def redacted(evidence: Evidence, redact: Callable[[str], str]) -> Evidence:
    return replace(
        evidence, cause=redact(evidence.cause), part=redact(evidence.part), statement=redact(evidence.statement)
    )


class Collector:
    def __init__(self, result: Result, redact: Callable[[str], str]) -> None:
        self._result, self._redact = result, redact
        self._all = {findings.identity(each): each for each in result.findings}  # an earlier stage's too
        self._met: dict[Hashable, Finding] = {}
        self._lock = threading.Lock()
        self.stopped_by_gaps: list[str] = []

    def __call__(self, event: Event) -> None:
        with self._lock:
            if isinstance(event, Found):
                self._add(event.finding)
            elif isinstance(event, Unseen) and not event.is_harmless:
                note = self._redact(f"No kernel of {event.what} was run: {event.why}.")
                if note not in self._result.left_out:
                    self._result.left_out.append(note)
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
        gap, met = self._redact(event.gap), self._result.not_emulated
        if event.has_stopped:
            self.stopped_by_gaps.append(gap)
        if gap not in met:
            met.append(gap)

    def _add(self, finding: Finding) -> None:
        message, test, statement = map(self._redact, (finding.message, finding.test, finding.statement))
        evidence = [redacted(each, self._redact) for each in finding.evidence]
        finding = replace(finding, message=message, test=test, statement=statement, evidence=evidence)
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
