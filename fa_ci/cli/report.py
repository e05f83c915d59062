import sys
from pathlib import Path

import click

from fa_ci.cli import options, output
from fa_ci.errors import UsageError

FORMATS = ("console", "markdown", "html", "junit", "json")
EXPORTS = ("csv", "pytorch-v3", "github-action-benchmark", "github-action-benchmark-bigger")


@click.command(short_help="Merge results into one report.")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--format", "form", type=click.Choice(FORMATS + EXPORTS), default="console", show_default=True)
@click.option(
    "--plan", "plan_path", type=click.Path(exists=True, path_type=Path), help="Fail if a job of it is missing."
)
@click.option("--out", type=options.FOLDER, help="Keep the merged results and their reports here.")
@click.option("--comment", is_flag=True, help="Keep a comment up to date on the plan's pull request.")
@options.named("history")
@click.option("--open", "show", is_flag=True, help="Show report.html in a browser.")
def report(
    folders: tuple[Path, ...],
    form: str,
    plan_path: Path | None,
    out: Path | None,
    comment: bool,
    history: Path | None,
    show: bool,
) -> None:
    """Merge the results in or below each DIR into one report. A missing shard fails it.

    The exit code is that of the worst run.
    """
    from fa_ci.analysis.verdict import EXIT_CODES
    from fa_ci.flows import report as flow
    from fa_ci.reports import console, formats
    from fa_ci.reports.progress import make_console
    from fa_ci.store import merged_folder, plan_folder

    if comment and not plan_path:
        raise UsageError("--comment needs --plan, which names the pull request.")
    if out:
        merged_folder.forget(out)
    plan = plan_folder.load(plan_path) if plan_path else None
    overview = flow.gather(folders, plan, out)
    if out:
        merged_folder.make_room(out)
    flow.add_to_history(overview, history, plan_path, out)
    if out:
        merged_folder.keep(overview, out)
    if show:
        click.echo(flow.show(overview, out), err=True)
    if plan and comment and (done := flow.comment(overview, plan)):
        click.echo(done, err=True)
    if form == "console":
        output.publish(overview)
        console.show_overview(make_console(), overview, out)
    else:
        click.echo(formats.RENDERERS[form](overview), nl=False)
    sys.exit(EXIT_CODES[overview.verdict])
