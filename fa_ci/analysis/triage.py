"""Sorts failures into new, flaky and already broken, on evidence alone."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from fa_ci.analysis import causes, excuses
from fa_ci.records.result import BROKEN, Case, Result, Triage

_MOST_NEIGHBOURS = 5


def counterpart(result: Result, candidates: Sequence[Result]) -> Result | None:
    """Return the run among `candidates` that did the same on the same kind of device."""

    def place(run: Result) -> object:
        return run.package, run.platform, run.device, run.archs, run.flags

    alike = [run for run in candidates if place(run) == place(result)]
    return max(
        alike, key=lambda run: (run.variant == result.variant, run.tier == result.tier, run.started), default=None
    )


def is_no_worse(on_base: Case, case: Case) -> bool:
    """Say whether the base's failure excuses this one. The parts that it does not are marked as new."""
    seen, now = excuses.of_case(on_base), excuses.of_case(case)
    if on_base.evidence:
        excuses.note_what_is_new(seen, now, case.evidence)
    elif _statement(on_base) != _statement(case):
        return False
    elif not on_base.source:  # its message names no line, so the statement above stands for that
        now = [replace(each, cause=causes.without_place(each.cause)) for each in now]
        seen = [replace(each, cause=causes.without_place(each.cause)) for each in seen]
    return None not in excuses.match(seen, now)


def has_too_little_evidence(on_base: Case, case: Case) -> bool:
    return excuses.says_too_little(excuses.of_case(on_base)[0], excuses.of_case(case))


def _statement(case: Case) -> str:
    marked = re.search(r"^>\s+(.*)", case.message, re.MULTILINE)
    return marked[1] if marked else ""


def lost(baseline: Result, now: Sequence[Case], elsewhere: Callable[[Case], bool]) -> list[str]:
    """Return the tests that passed in the baseline, and now skip or are gone. `elsewhere` tells of other shards."""
    statuses = {(case.suite, case.id): case.status for case in now}
    return [
        case.id
        for case in baseline.tests
        if case.status == "passed"
        and statuses.get((case.suite, case.id), "skipped") in ("skipped", "unsupported")
        and not elsewhere(case)
    ]


def label(case: Case, on_base: Case | None, *, has_base: bool) -> Triage | None:
    """Label a failure. Return None if there is no baseline to say since when it fails."""
    if case.retry == "passed":
        return "flaky"
    if not has_base:
        return None
    # A test that the base could pass is not known to be broken there.
    broken = on_base and on_base.status in BROKEN and on_base.retry != "passed"
    return "already-broken" if on_base and broken and is_no_worse(on_base, case) else "new"


def for_their_fixtures(failures: Sequence[Case], cases: Mapping[str, Case]) -> list[str]:
    """Name the tests that have to run too, to show these failures again.

    A shared fixture that fails to end is blamed on the last test, which may have skipped and never begun it.
    """
    files = {case.id.partition("::")[0] for case in failures if any(each.part == "teardown" for each in case.evidence)}
    passed = sorted((name for name in cases if cases[name].status == "passed"), key=lambda name: cases[name].seconds)
    neighbours = [[name for name in passed if name.startswith(f"{file}::")] or passed for file in sorted(files)]
    return [name for each in neighbours for name in each[:_MOST_NEIGHBOURS]]
