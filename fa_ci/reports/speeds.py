"""Benchmarks, their changes and their trends in words and tables."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence

from fa_ci.records.result import Benchmark, Change, Result, Trend
from fa_ci.reports import wording
from fa_ci.reports.table import Table

_ORDER = ("slower", "faster", "inconclusive", "unchanged", None)


def tables(result: Result, *, brief: bool) -> list[Table]:
    """Return a table per metric, with a row per case and a column per back end.

    In brief, each case's telling figure.
    """
    charted = {(each.id, each.backend) for each in result.benchmarks if each.derived and each.chart}
    groups: dict[tuple[str, str], list[Benchmark]] = defaultdict(list)
    for each in result.benchmarks:
        if not brief or is_telling(each, (each.id, each.backend) in charted):
            groups[each.metric, each.unit].append(each)
    where = wording.gpu(result) or "the CPU"
    found = [
        _table(f"{metric} in {unit}, on {where}" if unit else f"{metric}, on {where}", each)
        for (metric, unit), each in groups.items()
    ]
    return (
        found + _kernels(result) + changes(result.changes, result.compared_with, brief=brief) + lasting(result.trends)
    )


def _kernels(result: Result) -> list[Table]:
    """Say which of the package's Triton kernels were timed. A package can have several paths."""
    cases = defaultdict(set)
    for each in result.benchmarks:
        if not each.peer and "kernels" in each.labels:
            cases[each.labels["kernels"]].add(each.id)
    rows = [[kernels, str(len(ids))] for kernels, ids in cases.items()]
    return [Table("Triton kernels that were timed", ["kernels", "cases"], rows)] if rows else []


def is_telling(benchmark: Benchmark, has_derived: bool) -> bool:
    if benchmark.metric.endswith("whole call"):
        return True
    return bool(benchmark.derived and benchmark.chart) if has_derived else not benchmark.derived


def _table(title: str, group: list[Benchmark]) -> Table:
    medians = {(each.id, each.backend): statistics.median(each.samples) for each in group if each.samples}
    cases = list(dict.fromkeys(each.id for each in group))
    backends = list(dict.fromkeys(each.backend for each in sorted(group, key=lambda each: each.peer)))
    rows = [[case, *(figure(medians.get((case, backend))) for backend in backends)] for case in cases]
    ratios = []
    for backend in backends[1:]:
        pairs = [(medians.get((case, backends[0])), medians.get((case, backend))) for case in cases]
        each = [ours / theirs for ours, theirs in pairs if ours and theirs and min(ours, theirs) > 0]
        ratios.append(f"{statistics.geometric_mean(each):.2f}" if each else "-")
    if ratios:
        rows.append([f"{backends[0]} / each (geometric mean)", "", *ratios])
    return Table(title, ["case", *backends], rows)


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:+.1%}"


def worst_first(found: Sequence[Change]) -> list[Change]:
    return sorted(found, key=lambda change: (_ORDER.index(change.verdict), -abs(change.slowdown or 0)))


def verdict(change: Change) -> str:
    notes = [change.reason] if change.reason else []
    if change.measured_again:
        notes.append("measured again")
    return wording.with_note(change.verdict or "no verdict", ", ".join(notes))


def changes(found: Sequence[Change], base: str, *, brief: bool) -> list[Table]:
    rows = [
        [
            each.id,
            each.backend,
            wording.with_note(each.metric, each.unit),
            f"{each.base:.4g}",
            f"{each.head:.4g}",
            percent(each.slowdown),
            verdict(each),
        ]
        for each in worst_first(found)
        if not (brief and each.verdict == "unchanged")
    ]
    columns = ["case", "back end", "metric", "base", "head", "time", "verdict"]
    return [Table(f"Against {base or 'the base'}: {tally(found)}", columns, rows)] if found else []


def tally(found: Sequence[Change]) -> str:
    counts: Counter[str | None] = Counter(change.verdict for change in found)
    return ", ".join(f"{counts[name]:,} {name or 'with no verdict'}" for name in _ORDER if counts[name])


def slowdowns(found: Sequence[Change]) -> list[str]:
    slower = [change for change in worst_first(found) if change.verdict == "slower"]
    return [
        f"{len(slower)} of {len(found)} slower, most of all {each.id}, {each.metric}, by {percent(each.slowdown)[1:]}"
        for each in slower[:1]
    ]


def lasting(trends: Sequence[Trend]) -> list[Table]:
    changed = sorted((each for each in trends if each.slowdown), key=lambda each: -(each.slowdown or 0))
    rows = [[each.id, each.backend, each.metric, percent(each.slowdown), each.first_run] for each in changed]
    return [Table("Lasting changes", ["case", "back end", "metric", "time", "first run"], rows)] if rows else []
