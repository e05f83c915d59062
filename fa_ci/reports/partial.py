"""What a report says of a change, and of the work that a partial run has left out."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fa_ci.analysis import coverage
from fa_ci.records.result import NEVER_HAD_A_TURN, Coverage, Cut, Exploration, Result, Why
from fa_ci.reports.phrases import plural, some

_IN_BRIEF: dict[Why, str] = {
    "unchanged": "beyond the change",
    "budget": "over the budget",
    "slow": "too slow to emulate",
    "large": "too large to emulate",
    "failing": "after the first failures",
}
_BECAUSE: dict[Why, str] = {
    "unchanged": "the changes since {since} cannot reach them",
    "budget": "the budget of {budget} was used up",
    "slow": "they are too slow to emulate in the time that they had",
    "large": "they need more memory than this machine has free",
    "configuration": "the budget of {budget} had no time for them",
    "failing": "the change had already failed other tests",
}


def names_of(kernels: Sequence[Coverage]) -> str:
    """They are sorted, because the order in which tests reach them changes from run to run."""
    names = sorted(each.kernel for each in kernels)
    return ", ".join(names[:8]) + (f" and {len(names) - 8:,} more" if names[8:] else "")


def of_the_change(result: Result) -> list[str]:
    """Return the parts of a verdict's line that answer what has become of the changed kernels."""
    parts: list[str] = []
    if checked := [each for each in result.coverage if each.changed and each.tests and not result.shard]:
        parts += _how_checked(result, checked) if result.verdict == "passed" else [f"changed: {names_of(checked)}"]
    has_compiled = any(each.name == "compile" and each.status == "passed" for each in result.stages)
    has_compiled |= result.verdict == "passed" and any(each.stage == "compile" for each in result.cuts)
    for arch in result.archs if has_compiled and result.is_partial else ():
        compiled = {each.name for each in result.kernels if each.arch == arch}
        if others := [each for each in checked if each.kernel not in compiled]:
            parts.append(f"{names_of(others)} not compiled for {arch}")
    if lines := coverage.unrun_changed_lines(result):
        parts.append(f"changed lines that no test ran: {some(lines)}")
    unchecked = [each for each in coverage.unchecked_changes(result) if each not in coverage.cut_off_changes(result)]
    if stopped := [each for each in unchecked if each.stopped_tests]:
        parts.append(f"changed and NOT checked, because its tests stop before they compare values: {names_of(stopped)}")
    if unreachable := [each for each in unchecked if not each.stopped_tests]:
        has_tested = any(each.name == "test" and each.status != "skipped" for each in result.stages)
        why = "no test reaches it on this platform" if has_tested else "no test was run"
        parts.append(f"changed and NOT checked, because {why}: {names_of(unreachable)}")
    return parts


def _how_checked(result: Result, launched: Sequence[Coverage]) -> Iterator[str]:
    """Only pytest says which test has launched a kernel."""
    comparing = [case for case in result.tests if case.has_compared_values]
    compared = {name for case in comparing for name in case.kernels}
    if checked := [each for each in launched if each.kernel in compared]:
        names = {each.kernel for each in checked}
        tests = sum(not names.isdisjoint(case.kernels) for case in comparing)
        yield f"changed {names_of(checked)}: checked by {plural(tests, 'test')}"
    if others := [each for each in launched if each.kernel not in compared]:
        yield f"changed {names_of(others)}: launched"


def in_brief(cuts: Sequence[Cut]) -> list[str]:
    of_tests = [each for each in cuts if each.stage == "test"]
    counts: Counter[Why] = Counter()
    for each in of_tests:
        counts[each.why] += each.count
    parts = [f"{count:,} {_IN_BRIEF[why]}" if count else f"suites {_IN_BRIEF[why]}" for why, count in counts.items()]
    if parts:
        return [f"a partial run, which left out tests: {', '.join(parts)}"]
    return ["a partial run, which did not compile everything"] if cuts else []


def notes(result: Result) -> Iterator[str]:
    groups: dict[tuple[str, Why], list[Cut]] = {}
    for each in result.cuts:
        groups.setdefault((each.where if each.stage == "test" else "", each.why), []).append(each)
    for (suite, why), cuts in groups.items():
        because = _BECAUSE[why].format(since=result.changed_since[:12], budget=result.budget)
        names = list(dict.fromkeys(name for each in cuts for name in each.names))
        listed = f": {', '.join(names[:3])}" if names and why not in ("unchanged", *NEVER_HAD_A_TURN) else ""
        if suite:
            count = sum(each.count for each in cuts)
            what = plural(count, "test") if count else "The tests"
            more = f" and {count - 3:,} more" if listed and count > 3 else ""
            yield f"{what} of the suite {suite} did not run, because {because}{listed}{more}."
        else:
            what = "Some autotune configurations" if why == "configuration" else "The launches of some tests"
            archs = ", ".join(dict.fromkeys(each.where for each in cuts))
            yield f"{what} were not compiled for {archs}, because {because}{listed}."
    yield from (
        _of_an_exploration(each) for each in joined_explorations(result.explorations) if each != Exploration(each.kind)
    )


def joined_explorations(parts: Sequence[Exploration]) -> list[Exploration]:
    by_kind = {each.kind: [other for other in parts if other.kind == each.kind] for each in parts}
    names = ("tried", "refused", "left", "functions_left")
    return [
        Exploration(kind, *(sum(getattr(each, name) for each in own) for name in names))
        for kind, own in by_kind.items()
    ]


def _of_an_exploration(each: Exploration) -> str:
    text = f"Of other {each.kind}, {each.tried:,} were tried, {each.refused:,} of them refused, and {each.left:,} left"
    return text + (f". {plural(each.functions_left, 'test function')} had no turn." if each.functions_left else ".")
