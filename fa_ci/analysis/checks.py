"""Tells a run that has checked values from one that only seems to have."""

from fa_ci.analysis import coverage, features
from fa_ci.records.result import BROKEN, Result


def nothing_checked(result: Result) -> str | None:
    """Say why the tests of a whole run prove nothing, although none of them blocks."""
    need_a_gpu = any(case.needs_gpu for case in result.tests)
    if result.changed_since and {each.why for each in result.cuts if each.stage == "test"} == {"unchanged"}:
        return None  # all that the change can reach has had its turn
    if not features.checked_something(result.tests):
        if any(each.stage == "test" and each.why != "unchanged" for each in result.cuts):
            return "nothing was checked: no test got as far as a check in the time that it had. Give them more"
        why = "no test can run without a GPU" if need_a_gpu else "no test got as far as a check"
        return f"nothing was checked: {why}"
    have_stopped = any(case.status in BROKEN and not case.was_checked for case in result.tests)
    none_has_run = result.device != "gpu" and result.coverage and not any(kernel.ran for kernel in result.coverage)
    if none_has_run and (need_a_gpu or have_stopped):
        return "nothing was checked: no kernel has run. The tests that passed launch none, and the others stopped first"
    return None


def cut_off(result: Result) -> str | None:
    """Name the changed kernels that no test has checked, if one that was left out might have."""
    if not (kernels := coverage.cut_off_changes(result)):
        return None
    kinds = {each.kind for each in result.omissions}
    if any(each.stage == "test" and each.why != "unchanged" for each in result.cuts):
        advice = "Raise the budget or the suite's `timeout`, or add a small test"
    else:
        advice = "Widen `emulate`, or drop it for a `budget`" if "suite-cut-down" in kinds else "Use --tier full"
    names = ", ".join(sorted(each.kernel for each in kernels))
    return f"changed and NOT checked: {names}. A test that was left out may reach it. {advice}"
