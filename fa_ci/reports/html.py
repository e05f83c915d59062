"""`report.html`: one file that works offline."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jinja2

from fa_ci.records.result import STAGES, Kernel, Result, Trend
from fa_ci.reports import charts, failures, kernels, left_out, phrases, speeds, tables, wording
from fa_ci.reports.overview import Overview

# Of one run. The list of tests is data that a script filters, so it has no limit.
LIMITS = {"failures": 100, "bars": 8, "charts": 64, "changes": 100, "trends": 100, "rows": 2000}


def render(overview: Overview) -> str:
    numbered = sorted(enumerate(overview.results), key=lambda each: each[1].verdict == "passed")
    return wording.printable(_template().render(overview=overview, numbered=numbered))


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    modules = {"charts": charts, "kernels": kernels, "speeds": speeds, "tables": tables, "wording": wording}
    helpers = {"fullest": _fullest, "moved_first": _moved_first, "test_rows": _test_rows, "entries_of": failures.of}
    environment.globals |= {
        **modules,
        **helpers,
        "left_out": left_out,
        "phrases": phrases,
        "limits": LIMITS,
        "stages": STAGES,
    }
    return environment.get_template("report.html")


def _fullest(group: Sequence[Kernel]) -> list[Kernel]:
    return sorted((each for each in group if each.shared_bytes is not None), key=lambda each: -(each.shared_bytes or 0))


def _moved_first(trends: Sequence[Trend]) -> list[Trend]:
    return sorted(trends, key=lambda each: -abs(each.slowdown or 0))


def _test_rows(result: Result) -> list[tuple[str, str, str, float, str]]:
    return [
        (wording.failure(case), case.suite, wording.printable(case.id), case.seconds, wording.first_line(case.message))
        for case in result.tests
    ]
