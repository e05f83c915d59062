"""Tells a run that has checked values from one that only seems to have."""

from fa_ci.analysis import features
from fa_ci.records.result import BROKEN, Result


def nothing_checked(result: Result) -> str | None:
    """Say why the tests of a whole run prove nothing, although none of them blocks."""
    need_a_gpu = any(case.needs_gpu for case in result.tests)
    if not features.checked_something(result.tests):
        why = "no test can run without a GPU" if need_a_gpu else "no test got as far as a check"
        return f"nothing was checked: {why}"
    have_stopped = any(case.status in BROKEN and not case.was_checked for case in result.tests)
    if result.coverage and not any(kernel.ran for kernel in result.coverage) and (need_a_gpu or have_stopped):
        return "nothing was checked: no kernel has run. The tests that passed launch none, and the others stopped first"
    return None
