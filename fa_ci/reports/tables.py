"""The tables of a result as plain text cells, for every format to draw in its own way."""

import statistics
from collections import defaultdict
from dataclasses import dataclass

from fa_ci.analysis.features import by_feature
from fa_ci.records.result import Benchmark, Result
from fa_ci.reports import kernels, wording


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]


def of(result: Result, *, brief: bool = False) -> list[Table]:
    return compiled(result, brief=brief) + features(result, brief=brief) + benchmarks(result)


def features(result: Result, *, brief: bool) -> list[Table]:
    """In brief, only those that did not simply pass."""
    found = by_feature([case for case in result.tests if case.features])
    statuses = ["passed", "failed", "crashed", "timeout", "unsupported"]
    rows = [[each.name, each.status, *(str(each.counts[status]) for status in statuses)] for each in found]
    if brief and (passed := [row for row in rows if row[1] == "passed"]):
        rest = [row for row in rows if row[1] != "passed"]
        rows = [*rest, [f"{'the other' if rest else 'all'} {len(passed)}", "passed", *"-" * len(statuses)]]
    return [Table(f"Conformance by feature, {wording.device(result)}", ["feature", "status", *statuses], rows)] * bool(
        rows
    )


def compiled(result: Result, *, brief: bool) -> list[Table]:
    groups = kernels.by_target(result.kernels)
    if not brief:
        return [
            Table(f"{arch}, Triton {triton}: {each[0].limit_bytes:,} bytes of shared memory", *kernels.rows(each))
            for (arch, triton), each in groups.items()
        ]
    rows = []
    for (arch, _), each in groups.items():
        most = [
            max((getattr(k, name) for k in each if getattr(k, name) is not None), default=None)
            for name in ("shared_bytes", "spills")
        ]
        fitting = sum(kernel.status == "fits" for kernel in each)
        rows.append([arch, f"{fitting} of {len(each)}", *map(kernels.number, (most[0], each[0].limit_bytes, most[1]))])
    return [Table("Compiled kernels", ["arch", "fit", "most shared bytes", "limit", "most spills"], rows)] * bool(rows)


def benchmarks(result: Result) -> list[Table]:
    """A table per metric: a row per case, a column per back end."""
    groups: dict[tuple[str, str], list[Benchmark]] = defaultdict(list)
    for each in result.benchmarks:
        groups[each.metric, each.unit].append(each)
    where = wording.gpu(result) or "the CPU"
    return [_benchmark_table(f"{metric} in {unit}, on {where}", group) for (metric, unit), group in groups.items()]


def _benchmark_table(title: str, group: list[Benchmark]) -> Table:
    medians = {(each.id, each.backend): statistics.median(each.samples) for each in group if each.samples}
    cases = list(dict.fromkeys(each.id for each in group))
    backends = list(dict.fromkeys(each.backend for each in group))
    rows = [[case, *(_figure(medians.get((case, backend))) for backend in backends)] for case in cases]
    ratios = []
    for backend in backends[1:]:
        pairs = [(medians.get((case, backends[0])), medians.get((case, backend))) for case in cases]
        each = [ours / theirs for ours, theirs in pairs if ours and theirs and min(ours, theirs) > 0]
        ratios.append(f"{statistics.geometric_mean(each):.2f}" if each else "-")
    if ratios:
        rows.append([f"{backends[0]} / each (geometric mean)", "", *ratios])
    return Table(title, ["case", *backends], rows)


def _figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
