"""`summary.md`. Users' text is escaped or fenced, so it cannot become markup, a link or a mention."""

import re
from collections.abc import Sequence

from fa_ci.records.result import Result
from fa_ci.reports import failures, left_out, phrases, speeds, tables, wording
from fa_ci.reports.overview import Overview
from fa_ci.reports.table import Table

MAX_FAILURES = 25
MAX_ROWS = 256
_SHORTENED = "This was shortened to fit. report.html has all of it.\n"


def text(value: str) -> str:
    line = re.sub(r"\s+", " ", wording.printable(value))
    line = line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("@", "@&#8203;")
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<!&)#", r"\\\g<0>", line)


def block(value: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", value))])
    return f"{fence}text\n{wording.printable(value).strip(chr(10))}\n{fence}"


def table(content: Table) -> str:
    rows = [content.columns, *content.rows[:MAX_ROWS]]
    lines = ["| " + " | ".join(map(text, row)) + " |" for row in rows]
    lines.insert(1, "|" + " --- |" * len(content.columns))
    if len(content.rows) > MAX_ROWS:
        lines.append(f"\nAnd {len(content.rows) - MAX_ROWS:,} more rows in report.html.")
    return f"### {text(content.title)}\n\n" + "\n".join(lines)


def bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {text(line)}" for line in lines)


def joined(pieces: Sequence[str], max_bytes: int | None = None) -> str:
    """Join the pieces within `max_bytes`. One that does not fit is left out whole, so no fence or table stays open."""
    kept = [f"{piece}\n\n" for piece in pieces if piece]
    sizes = [len(piece.encode()) for piece in kept]
    if max_bytes is None or sum(sizes) <= max_bytes:
        return "".join(kept)
    fitting, room = [], max_bytes - len(_SHORTENED)
    for piece, size in zip(kept, sizes, strict=True):
        if size <= room:
            fitting.append(piece)
            room -= size
    return "".join([*fitting, _SHORTENED]) if room >= 0 else ""


def render(overview: Overview) -> str:
    return joined(parts(overview))


def parts(overview: Overview, *, brief: bool = False) -> list[str]:
    """Return the pieces of the summary, the most important first.

    In brief, they are the verdict, the failures, what was left out and changes of speed.
    """
    found = [f"## {overview.verdict.upper()}: {text(overview.subject)}\n\n{text(overview.outcome)}"]
    if overview.results:
        found.append(table(overview.grid))
    found.append(bullets(overview.notes))
    for result in overview.worst_first:
        if overview.only is None:
            found += [
                f"## {result.verdict.upper()}: {text(wording.subject(result))}\n\n{text(wording.outcome(result))}"
            ]
        found += _failures_and_notes(result)
        found += (
            map(table, speeds.changes(result.changes, result.compared_with, brief=True)) if brief else _details(result)
        )
    return found


def _failures_and_notes(result: Result) -> list[str]:
    found = _failures(result)
    for title, notes in (("Known failures", wording.known_failures(result)), ("Left out", left_out.notes(result))):
        if notes:
            found.append(f"### {title}\n\n{bullets(notes)}")
    return found


def _details(result: Result) -> list[str]:
    found = [table(each) for each in tables.for_summary(result)]
    where = text(wording.gpu(result) or "the CPU")
    found += [f"### Output of {text(each.name)}, on {where}\n\n{block(each.text)}" for each in result.bench_outputs]
    found += map(table, tables.environment(result))
    if result.repeat:
        found.append(f"### Repeat\n\n{block(result.repeat)}")
    return found


def _failures(result: Result) -> list[str]:
    entries = failures.unknown(result)
    found = []
    for each in entries[:MAX_FAILURES]:
        lines = [f"### {text(each.title)}", block(each.text), text(each.advice), each.repeat and block(each.repeat)]
        found.append("\n\n".join(filter(None, lines)))
    if len(entries) > MAX_FAILURES:
        found.append(f"And {phrases.plural(len(entries) - MAX_FAILURES, 'more cause')} in report.html.")
    for stage in wording.unexplained(result):
        found.append(f"### End of the {stage.name} log\n\n{block(stage.log_tail)}\n\n{text(stage.advice)}".strip())
    return found
