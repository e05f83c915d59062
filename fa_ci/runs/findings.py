"""Puts what the sanitizer reports during one stage into the result."""

import threading
from collections.abc import Hashable, Iterable
from dataclasses import astuple

from fa_ci.analysis import coverage, findings
from fa_ci.records.events import CodeChecked, Event, Explored, Found, GapMet, Launched, Tuned, Unseen
from fa_ci.records.result import CodeCheck, Coverage, Finding, Result
from fa_ci.reports import findings as wording
from fa_ci.reports import partial


class Collector:
    def __init__(self, result: Result) -> None:
        self._result = result
        self._all = {findings.identity(each): each for each in result.findings}  # an earlier stage's too
        self._met: dict[Hashable, Finding] = {}
        self._worst: dict[Hashable, list[Finding]] = {}  # each time that a fault was worse than before
        self._coverage: dict[str, list[Coverage]] = {}
        for each in result.coverage:
            self._coverage.setdefault(each.kernel, []).append(each)
        self._checks = set(map(astuple, result.code_checks))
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
            elif isinstance(event, Tuned):
                self._cover(
                    Coverage(
                        event.kernel, event.source, False, True, event.configurations, event.checked, event.unchecked
                    )
                )
            elif isinstance(event, Launched) and event.has_run:
                self._cover(Coverage(event.kernel, event.source, ran=True, unrun_lines=event.unrun_lines))
            elif isinstance(event, CodeChecked):
                self._note_check(event.check)
            elif isinstance(event, Explored):
                self._result.explorations = partial.joined_explorations([*self._result.explorations, event.more])

    def count(self, launches: Iterable[Launched], *, has_checked: bool) -> None:
        """Count a test that has got as far as a verdict, for each kernel that it launched."""
        with self._lock:
            for kernel, source in {(each.kernel, each.source) for each in launches}:
                self._cover(Coverage(kernel, source, tests=int(has_checked), stopped_tests=int(not has_checked)))

    def _cover(self, part: Coverage) -> None:
        count = len(self._coverage.get(part.kernel, ()))
        whole = coverage.add(self._coverage, part)
        if len(self._coverage[part.kernel]) > count:
            self._result.coverage.append(whole)

    def _note_check(self, check: CodeCheck) -> None:
        if (key := astuple(check)) not in self._checks:
            self._checks.add(key)
            self._result.code_checks.append(check)

    def _note_gap(self, event: GapMet) -> None:
        """The reports leave out a gap that a test has already named."""
        if event.has_stopped:
            self.stopped_by_gaps.append(event.gap)
        if event.gap not in self._result.not_emulated:
            self._result.not_emulated.append(event.gap)

    def _add(self, finding: Finding) -> None:
        key = findings.identity(finding)
        before = repr(self._all[key].evidence) if key in self._all else ""
        if key in self._all:
            findings.absorb(self._all[key], finding)
        else:
            self._all[key] = finding
            self._result.findings.append(finding)
        self._met[key] = self._all[key]
        if repr(self._all[key].evidence) != before:
            self._worst.setdefault(key, []).append(finding)

    def worst_of(self, finding: Finding) -> list[Finding]:
        """Return the times at which a fault has shown its worst."""
        return self._worst.get(findings.identity(finding), [])[-4:]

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
