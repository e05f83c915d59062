"""`report.html`: one file that works offline."""

from pathlib import Path

import jinja2

from fa_ci.reports import kernels, tables, wording
from fa_ci.reports.overview import Overview


def render(overview: Overview) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        overview=overview, wording=wording, tables=tables, kernels=kernels
    )
    return wording.printable(page)
