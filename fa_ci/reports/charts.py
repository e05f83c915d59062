"""The geometry of the page's charts. The template only draws it."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from fa_ci.records.result import Benchmark, Result, Trend

WIDTH, HEIGHT = 260, 170
LEFT, RIGHT, TOP, BOTTOM = 40, 246, 8, 148
COLOURS = 7  # that the style sheet has


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    text: str = ""


@dataclass(frozen=True)
class Line:
    name: str
    colour: int
    marks: list[Mark]


@dataclass(frozen=True)
class Chart:
    title: str
    measure: str
    lines: list[Line]
    lengths: list[Mark]
    levels: list[Mark]


def backends(result: Result) -> dict[str, int]:
    """Give each back end its colour, the same in every chart. The package's own is the first."""
    charted = sorted((each for each in result.benchmarks if _is_charted(each)), key=lambda each: each.peer)
    return {name: at % COLOURS for at, name in enumerate(dict.fromkeys(each.backend for each in charted))}


def against_length(result: Result) -> list[Chart]:
    """Chart the benchmarks against the length. Where a case has a rate derived from its time, that is drawn."""
    charted = [each for each in result.benchmarks if _is_charted(each)]
    rated = {(each.id, each.backend) for each in charted if each.derived}
    groups: dict[tuple[str, str, str], list[Benchmark]] = defaultdict(list)
    for each in charted:
        if each.derived or (each.id, each.backend) not in rated:
            groups[each.metric, each.unit, each.chart].append(each)
    colours, metrics = backends(result), list(dict.fromkeys(key[0] for key in groups))
    highest: dict[tuple[str, str], float] = defaultdict(float)  # one scale for a measure, so that charts compare
    for (metric, unit, _), group in groups.items():
        highest[metric, unit] = max(highest[metric, unit], *(statistics.median(each.samples) for each in group))
    return [
        _chart(title, metric, unit, groups[metric, unit, title], highest[metric, unit], colours)
        for metric, unit, title in sorted(groups, key=lambda key: metrics.index(key[0]))
    ]


def _is_charted(benchmark: Benchmark) -> bool:
    is_placed = benchmark.chart and (benchmark.length or 0) > 0
    return bool(is_placed and benchmark.samples and 0 < statistics.median(benchmark.samples) < 1e300)


def _chart(title: str, metric: str, unit: str, group: list[Benchmark], top: float, colours: dict[str, int]) -> Chart:
    lengths = sorted({each.length or 1 for each in group})
    low, high = math.log(lengths[0]), math.log(lengths[-1])
    step = _round_up(top / 4)
    ceiling = math.ceil(top / step)

    def x(length: int) -> float:
        share = (math.log(length) - low) / (high - low) if high > low else 0.5
        return round(LEFT + 8 + share * (RIGHT - LEFT - 16), 1)

    def y(value: float) -> float:
        return round(BOTTOM - value / (ceiling * step) * (BOTTOM - TOP), 1)

    marks = defaultdict(list)
    for each in sorted(group, key=lambda each: each.length or 1):
        value = statistics.median(each.samples)
        marks[each.backend].append(
            Mark(x(each.length or 1), y(value), f"{each.backend}, {each.id}: {value:.4g} {unit}")
        )
    return Chart(
        title,
        ", ".join(filter(None, [metric, unit])),
        [Line(name, colour, marks[name]) for name, colour in reversed(colours.items()) if name in marks],
        [Mark(x(length), BOTTOM, _short(length)) for length in lengths[:: math.ceil(len(lengths) / 6)]],
        [Mark(LEFT, y(at * step), f"{at * step:g}") for at in range(ceiling + 1)],
    )


def _round_up(value: float) -> float:
    power = 10.0 ** math.floor(math.log10(value))
    return next(each * power for each in (1, 2, 2.5, 5, 10, 20) if each * power >= value)


def _short(length: int) -> str:
    return f"{length // 1024}k" if length % 1024 == 0 else str(length)


def spark(trend: Trend, width: int = 200, height: int = 28) -> Sequence[Mark]:
    """Draw a trend with at least 10% from bottom to top, so that a quiet history looks quiet."""
    low, high = min(trend.values, default=0), max(trend.values, default=0)
    span = max(high - low, 0.1 * abs(high)) or 1
    gap = (width - 8) / max(len(trend.values) - 1, 1)
    return [
        Mark(round(4 + at * gap, 1), round(height / 2 - (value - (high + low) / 2) / span * (height - 8), 1))
        for at, value in enumerate(trend.values)
    ]
