"""`summary.md`. Users' text is escaped or fenced, so it cannot become markup, a link or a mention."""

import re

from fa_ci.records.result import Result
from fa_ci.reports import kernels, tables, wording

MAX_FAILURES = 25
MAX_ROWS = 200


def text(value: str) -> str:
    line = re.sub(r"\s+", " ", wording.printable(value))
    line = line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("@", "@&#8203;")
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<!&)#", r"\\\g<0>", line)


def block(value: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", value))])
    return f"{fence}text\n{wording.printable(value).strip(chr(10))}\n{fence}"


def table(content: tables.Table) -> str:
    rows = [content.columns, *content.rows[:MAX_ROWS]]
    lines = ["| " + " | ".join(map(text, row)) + " |" for row in rows]
    lines.insert(1, "|" + " --- |" * len(content.columns))
    if len(content.rows) > MAX_ROWS:
        lines.append(f"\nAnd {len(content.rows) - MAX_ROWS:,} more rows in report.html.")
    return f"### {text(content.title)}\n\n" + "\n".join(lines)


def render(result: Result) -> str:
    parts = [f"## {result.verdict.upper()}: {text(wording.subject(result))}", text(wording.outcome(result))]
    stages = [[stage.name, stage.status, f"{stage.seconds:.1f}", stage.reason] for stage in result.stages]
    parts.append(table(tables.Table("Stages", ["stage", "status", "seconds", "detail"], stages)))
    if notes := wording.left_out(result):
        parts += ["### Left out", "\n".join(f"- {text(note)}" for note in notes)]
    parts += _failures(result)
    parts += map(table, tables.of(result))
    for output in result.bench_outputs:
        parts += [f"### Output of {text(output.name)}, on {text(wording.gpu(result) or 'the CPU')}", block(output.text)]
    if measured := wording.environment(result):
        parts.append(table(tables.Table("Environment", ["part", "measured"], [list(row) for row in measured.items()])))
    if result.repeat:
        parts += ["### Repeat", block(result.repeat)]
    return "\n\n".join(parts) + "\n"


def _failures(result: Result) -> list[str]:
    broken = wording.broken(result)
    parts = []
    for title, details in kernels.problems(result)[:MAX_FAILURES]:
        parts += [f"### {text(title)}", block(details)]
    for case in broken[:MAX_FAILURES]:
        parts += [f"### {case.status}: {text(case.id)}", block(case.message)]
        parts += [block(case.repeat)] * bool(case.repeat)
    if len(broken) > MAX_FAILURES:
        parts.append(f"And {len(broken) - MAX_FAILURES:,} more in report.html.")
    for stage in wording.unexplained(result):
        parts += [f"### End of the {stage.name} log", block(stage.log_tail)]
    return parts
