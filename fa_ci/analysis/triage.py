"""Sorts failures into new, flaky and already broken, on evidence alone."""

import re
from collections.abc import Callable, Sequence

from fa_ci.analysis import causes
from fa_ci.records.result import BROKEN, Case, Result, Triage


def counterpart(result: Result, candidates: Sequence[Result]) -> Result | None:
    """Return the run among `candidates` that did the same on the same kind of device."""

    def place(run: Result) -> object:
        return run.package, run.platform, run.device, run.archs, run.flags

    alike = [run for run in candidates if place(run) == place(result)]
    return max(
        alike, key=lambda run: (run.variant == result.variant, run.tier == result.tier, run.started), default=None
    )


def fails_the_same_way(first: Case, second: Case) -> bool:
    """Compare the status, the cause with the size of its error, and the statement."""
    one, other = (causes.describe(case.status, case.message) for case in (first, second))
    return causes.is_same(one, other) and _statement(first) == _statement(second)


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
    return "already-broken" if on_base and broken and fails_the_same_way(on_base, case) else "new"
