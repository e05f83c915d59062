"""`report.html`: one file that works offline."""

from pathlib import Path

import jinja2

from fa_ci.records.result import Result
from fa_ci.reports import kernels, tables, wording


def render(result: Result) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        result=result, wording=wording, tables=tables.of(result), problems=kernels.problems(result)
    )
    return wording.printable(page)
