import json

import click

from fa_ci.cli import options

SECTIONS = ("platforms", "packages", "targets", "runners", "matrices", "grids")


@click.command("list", short_help="List platforms, packages, GPUs and more.")
@click.argument("section", type=click.Choice(SECTIONS), required=False)
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table", show_default=True)
@options.remember_config
def listing(section: str | None, form: str) -> None:
    """List the platforms, packages, GPUs, runner rules, matrices and grids, with your configuration laid over them."""
    from fa_ci.records.secrets import Redactor
    from fa_ci.reports import catalogue, console
    from fa_ci.reports.progress import make_console

    config, redact = options.load_config(), Redactor()
    sections = [section] if section else SECTIONS
    if form == "json":
        click.echo(redact(json.dumps(config.model_dump(mode="json", include=set(sections)), indent=1)))
        return
    for name in sections:
        console.show_table(make_console(), catalogue.table(config, name, redact), max_rows=None)
