"""A finished result on the terminal."""

import textwrap
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from fa_ci.records.result import Result
from fa_ci.reports import kernels, tables, wording
from fa_ci.reports.progress import STYLES

MAX_FAILURES = 10
MAX_ROWS = 60


def show(console: Console, result: Result, folder: Path | None = None) -> None:
    for table in tables.of(result, brief=result.command == "run"):
        show_table(console, table)
    for output in result.bench_outputs:
        section(console, f"Output of {output.name}, on {wording.gpu(result) or 'the CPU'}", output.text)
    _failures(console, result)
    if notes := wording.left_out(result):
        section(console, "Left out", "\n".join(f"- {note}" for note in notes))
    console.print()
    if folder:
        console.print(f"Results: {folder}")
    rest = wording.printable(f": {wording.subject(result)}: {wording.outcome(result)}")
    console.print(Text.assemble((result.verdict.upper(), f"bold {STYLES[result.verdict]}"), rest))


def show_table(console: Console, table: tables.Table, max_rows: int | None = MAX_ROWS) -> None:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    rows = table.rows[:max_rows]
    for index, column in enumerate(table.columns):
        numeric = all(row[index][:1] in "0123456789+-" for row in rows)
        drawn.add_column(Text(wording.printable(column)), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        drawn.add_row(*(Text(wording.printable(cell)) for cell in row))
    console.print(Text(f"\n{wording.printable(table.title)}", "bold"))
    console.print(drawn, soft_wrap=False)
    if len(rows) < len(table.rows):
        console.print(f"and {len(table.rows) - len(rows):,} more rows in report.html")


def _failures(console: Console, result: Result) -> None:
    problems = kernels.problems(result)
    for title, text in problems[:MAX_FAILURES]:
        section(console, title, text)
    broken = wording.broken(result)
    for case in broken[:MAX_FAILURES]:
        cause = "\n".join(case.message.partition("\n\n")[0].splitlines()[:8])
        section(console, f"{case.status}: {case.id}", f"{cause}\nRepeat: {case.repeat}" if case.repeat else cause)
    if more := len(broken[MAX_FAILURES:]) + len(problems[MAX_FAILURES:]):
        console.print(f"\nand {more:,} more in report.html")
    for stage in wording.unexplained(result):
        section(console, f"End of the {stage.name} log", stage.log_tail)


def section(console: Console, title: str, text: str) -> None:
    console.print(Text(f"\n{wording.first_line(title)}", "bold"))
    console.print(textwrap.indent(wording.printable(text).rstrip(), "  "))
