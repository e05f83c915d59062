"""The history of a benchmark, and the run at which it changed for good."""

import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Sequence

from fa_ci.analysis import student
from fa_ci.records.history import FORMAT, Entry, Point
from fa_ci.records.result import Result, Trend

RUNS = 60  # that a trend looks back on
_LASTING = 3  # runs on each side of a change
_CHANCE = 0.001  # low, since the best of all places to split is tested


def entry(result: Result) -> Entry:
    found = result.environment
    points = [
        Point(
            id=each.id,
            backend=each.backend,
            metric=each.metric,
            unit=each.unit,
            higher_is_better=each.higher_is_better,
            median=statistics.median(each.samples),
        )
        for each in result.benchmarks
        if each.is_judged and each.samples
    ]
    commit = found.package_commit and f"{found.package_commit[:12]}{' with edits' if found.package_edited else ''}"
    parts = [commit or found.package_version, found.triton and f"Triton {found.triton}"]
    label = ", ".join(filter(None, parts))
    return Entry(
        format=FORMAT,
        started=result.started,
        package=result.package,
        platform=result.platform,
        flags=result.flags,
        machine=result.machine,
        label=label,
        points=points,
    )


def of(result: Result, history: Sequence[Entry]) -> list[Trend]:
    """Return a trend for each case of `result` that `history`, which includes it, has more than once."""
    latest = entry(result)
    floors = {(each.id, each.backend, each.metric, each.unit): each.min_effect for each in result.benchmarks}

    def place(each: Entry) -> object:
        return each.package, each.platform, each.flags, each.machine

    series: dict[Hashable, list[tuple[Entry, float]]] = defaultdict(list)
    for each in sorted((each for each in history if place(each) == place(latest)), key=lambda each: each.started):
        for point in each.points:
            if 0 < point.median < math.inf:
                series[point.key].append((each, point.median))
    found = [(point, series[point.key][-RUNS:]) for point in latest.points]
    return [_trend(point, runs, max(result.min_effect, floors[point.key])) for point, runs in found if len(runs) > 1]


def _trend(point: Point, runs: list[tuple[Entry, float]], min_effect: float) -> Trend:
    values = [value for _, value in runs]
    trend = Trend(id=point.id, backend=point.backend, metric=point.metric, unit=point.unit, values=values)
    logs, start = [math.log(value) for value in values], 0
    while (step := _step(logs[start:], math.log1p(min_effect))) and point.unit:  # on to the latest change
        start += step[0]
        trend.changed_at, trend.slowdown = start, math.expm1(-step[1] if point.higher_is_better else step[1])
        trend.first_run = ", ".join(filter(None, [runs[start][0].started, runs[start][0].label]))
    return trend


def _step(logs: Sequence[float], least: float) -> tuple[int, float] | None:
    """Return where two levels fit best, and how far apart they are."""

    def misfit(at: int) -> float:
        return _spread(logs[:at]) + _spread(logs[at:])

    if len(logs) < 2 * _LASTING:
        return None
    at = min(range(1, len(logs)), key=misfit)
    if min(at, len(logs) - at) < _LASTING:
        return None
    estimate = student.difference(logs[:at], logs[at:])
    halfway = statistics.median(logs[:at]) + estimate.value / 2
    lasts = all((each - halfway) * estimate.value > 0 for each in logs[-_LASTING:])
    is_real = abs(estimate.value) >= least and estimate.chance_beyond(abs(estimate.value)) < _CHANCE
    return (at, estimate.value) if lasts and is_real else None


def _spread(values: Sequence[float]) -> float:
    median = statistics.median(values)
    return sum(abs(each - median) for each in values)
