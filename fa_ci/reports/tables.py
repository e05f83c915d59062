"""The tables of a result."""

from fa_ci.analysis.accuracy import beside_plain_pytorch
from fa_ci.analysis.features import by_feature
from fa_ci.records.result import Kernel, Result
from fa_ci.reports import findings, kernels, speeds, wording
from fa_ci.reports.table import Table


def of(result: Result, *, brief: bool = False) -> list[Table]:
    found = compiled(result, brief=brief) + features(result, brief=brief) + accuracy(result, brief=brief)
    return found + ([] if brief else coverage(result)) + speeds.tables(result, brief=True)


def for_summary(result: Result) -> list[Table]:
    """Return the tables that suit a pull request, with one row for each kernel."""
    worst = [
        Table(_title_of_target(group), *kernels.worst_rows(group))
        for group in kernels.by_target(result.kernels).values()
    ]
    conformance = features(result, brief=True) + accuracy(result, brief=True)
    return stages(result) + worst + coverage(result) + conformance + speeds.tables(result, brief=True)


def everything(result: Result) -> list[Table]:
    found = (
        compiled(result, brief=False)
        + features(result, brief=False)
        + accuracy(result, brief=False)
        + speeds.tables(result, brief=False)
    )
    return stages(result) + coverage(result) + found + environment(result)


def stages(result: Result) -> list[Table]:
    rows = [[stage.name, stage.status, f"{stage.seconds:.1f}", stage.reason] for stage in result.stages]
    return [Table("Stages", ["stage", "status", "seconds", "detail"], rows)] if rows else []


def coverage(result: Result) -> list[Table]:
    return [findings.coverage_table(result.coverage, is_partial=result.is_partial)] if result.coverage else []


def environment(result: Result) -> list[Table]:
    rows = [list(row) for row in wording.environment(result).items()]
    return [Table("Environment", ["part", "measured"], rows)] if rows else []


def features(result: Result, *, brief: bool) -> list[Table]:
    """Return the table of features. In brief, it lists only those that did not simply pass."""
    found = by_feature([case for case in result.tests if case.features])
    statuses = ["passed", "failed", "crashed", "timeout", "unsupported"]
    rows = [[each.name, each.status, *(str(each.counts[status]) for status in statuses)] for each in found]
    if brief and (passed := [row for row in rows if row[1] == "passed"]):
        rest = [row for row in rows if row[1] != "passed"]
        rows = [*rest, [f"{'the other' if rest else 'all'} {len(passed)}", "passed", *"-" * len(statuses)]]
    return (
        [Table(f"Conformance by feature, {wording.device(result)}", ["feature", "status", *statuses], rows)]
        if rows
        else []
    )


def accuracy(result: Result, *, brief: bool) -> list[Table]:
    """Return the table of errors. In brief, it has only those of the output."""
    rows = [
        [each.inputs, each.tensor, str(each.cases), f"{each.error:.1e}", f"{each.other:.1e}", f"{each.ratio:.2f}"]
        for each in beside_plain_pytorch(result.tests)
        if each.tensor == "out" or not brief
    ]
    columns = ["inputs", "tensor", "cases", "error", "plain PyTorch's", "ratio"]
    return [Table(f"Relative error of the cases that passed, {wording.device(result)}", columns, rows)] if rows else []


def _title_of_target(group: list[Kernel]) -> str:
    first = group[0]
    memory = "static shared memory only" if first.is_prebuilt else f"{first.limit_bytes:,} bytes of shared memory"
    return f"{first.arch}, {kernels.compiler(first)}: {memory}"


def compiled(result: Result, *, brief: bool) -> list[Table]:
    groups = kernels.by_target(result.kernels)
    if not brief:
        return [Table(_title_of_target(group), *kernels.rows(group)) for group in groups.values()]
    rows = []
    for (arch, compiler), each in groups.items():
        most = [
            max((getattr(k, name) for k in each if getattr(k, name) is not None), default=None)
            for name in ("shared_bytes", "spills")
        ]
        fitting = sum(kernel.status == "fits" for kernel in each)
        name = arch if compiler.startswith("Triton") else f"{arch}, {compiler}"
        fit = "unknown" if each[0].is_prebuilt and fitting else f"{fitting} of {len(each)}"
        rows.append([name, fit, *map(kernels.number, (most[0], each[0].limit_bytes, most[1]))])
    return (
        [Table("Compiled kernels", ["arch", "fit", "most shared bytes", "limit", "most spills"], rows)] if rows else []
    )
