"""A finished result on the terminal."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from fa_ci.records.result import Result
from fa_ci.reports import failures, left_out, phrases, tables, wording
from fa_ci.reports.overview import Overview
from fa_ci.reports.progress import STYLES
from fa_ci.reports.table import Table

MAX_FAILURES = 10
MAX_ROWS = 60


def show(console: Console, result: Result, folder: Path | None = None) -> None:
    show_overview(console, Overview([result]), folder, grid=False)


def show_overview(console: Console, overview: Overview, folder: Path | None, *, grid: bool = True) -> None:
    for result in reversed(overview.worst_first):  # what failed ends up nearest to the prompt
        if grid:
            console.print()
            _verdict(console, Overview([result]))
        _details(console, result)
    if grid:
        show_table(console, overview.grid, max_rows=None)
    show_notes(console, "Notes", overview.notes)
    console.print()
    if folder:
        console.print(f"Results: {folder}")
    _verdict(console, overview)


def _verdict(console: Console, overview: Overview) -> None:
    rest = wording.printable(f": {overview.subject}: {overview.outcome}")
    console.print(Text.assemble((overview.verdict.upper(), f"bold {STYLES[overview.verdict]}"), rest))


def _details(console: Console, result: Result) -> None:
    for table in tables.of(result, brief=result.command == "run"):
        show_table(console, table)
    for output in result.bench_outputs:
        section(console, f"Output of {output.name}, on {wording.gpu(result) or 'the CPU'}", output.text)
    show_failures(console, result)
    show_notes(console, "Known failures", wording.known_failures(result))
    show_notes(console, "Left out", left_out.notes(result))


def show_notes(console: Console, title: str, notes: Sequence[str]) -> None:
    if notes:
        section(console, title, "\n".join(f"- {note}" for note in notes))


def show_table(console: Console, table: Table, max_rows: int | None = MAX_ROWS) -> None:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    rows = table.rows[:max_rows]
    for index, column in enumerate(table.columns):
        numeric = table.is_numeric(index)
        drawn.add_column(Text(wording.printable(column)), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        drawn.add_row(*(Text(wording.printable(cell)) for cell in row))
    console.print(Text(f"\n{wording.printable(table.title)}", "bold"))
    if rows:
        console.print(drawn, soft_wrap=False)
    if len(rows) < len(table.rows):
        console.print(f"and {len(table.rows) - len(rows):,} more rows in report.html")


def show_failures(console: Console, result: Result) -> None:
    entries = failures.unknown(result)
    for each in entries[:MAX_FAILURES]:
        lines = [each.text, each.advice, each.repeat and f"Repeat: {each.repeat}"]
        section(console, each.title, "\n".join(filter(None, lines)))
    if len(entries) > MAX_FAILURES:
        console.print(f"\nand {phrases.plural(len(entries) - MAX_FAILURES, 'more cause')} in report.html")
    for stage in wording.unexplained(result):
        section(console, f"End of the {stage.name} log", stage.log_tail)
        if stage.advice:
            section(console, "Likely cause", stage.advice)


def section(console: Console, title: str, text: str) -> None:
    console.print(Text(f"\n{wording.first_line(title)}", "bold"))
    console.print(textwrap.indent(wording.printable(text).rstrip(), "  "))
