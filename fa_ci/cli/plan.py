from pathlib import Path
from typing import TYPE_CHECKING

import click

from fa_ci.cli import options
from fa_ci.errors import UsageError

if TYPE_CHECKING:
    from fa_ci.planning.plan_file import Plan


@click.command(short_help="Turn a matrix into jobs, each with its runner.")
@options.repository
@click.option("--matrix", default="pr", show_default=True, metavar="NAME", help="`fa-ci list matrices` names them.")
@click.option("--event", type=click.Path(dir_okay=False, path_type=Path), help="The JSON payload of GitHub's event.")
@options.workflow_inputs
@click.option("--registry", metavar="REPOSITORY", help="Build each image once, and push it here.")
@click.option("--format", "form", type=click.Choice(["table", "json", "github"]), default="table", show_default=True)
@click.option("--out", type=options.FOLDER, help="Keep the plan here, for `fa-ci job` and `fa-ci report`.")
@click.option("--fetch-baseline", is_flag=True, help="Also download the base's results from GitHub, into --out.")
@options.remember_config
def plan(
    repository: str,
    matrix: str,
    event: Path | None,
    registry: str | None,
    form: str,
    out: Path | None,
    fetch_baseline: bool,
    **inputs: str | None,
) -> None:
    """Turn a repository, an event and a matrix into jobs, each with its runner.

    An empty option counts as not given. With --format github, the jobs go to GITHUB_OUTPUT.
    """
    from fa_ci.flows import plan as flow
    from fa_ci.github import commands
    from fa_ci.planning.scheduling import Planner
    from fa_ci.store import plan_folder

    if fetch_baseline and not out:
        raise UsageError("--fetch-baseline needs --out, the folder to download into.")
    trigger = flow.read_event(event, repository)
    planner = Planner(options.load_config(), repository, trigger, registry or None, options.named_config())
    made = planner.plan(matrix or "pr", options.given(inputs))
    flow.check_runners(made)
    if out:
        plan_folder.clear(out)
        if fetch_baseline and made.jobs:
            flow.fetch_baseline(made, trigger, out)
        plan_folder.save(made, out)
    outputs = commands.file_of("GITHUB_OUTPUT")
    if form == "json":
        click.echo(plan_folder.as_json(made), nl=False)
    elif form == "github" and not outputs:
        click.echo(commands.outputs(flow.outputs(made)), nl=False)
    else:
        _show(made)
        if form == "github" and outputs:
            commands.append(outputs, commands.outputs(flow.outputs(made)))


def _show(plan: "Plan") -> None:
    from fa_ci.github import commands, publish
    from fa_ci.reports import console, markdown
    from fa_ci.reports.progress import make_console
    from fa_ci.reports.table import Table

    rows = [[each.name, ", ".join(each.labels), each.engine, "-", each.id] for each in plan.builds]
    rows += [[each.name, ", ".join(each.labels), each.engine, each.device, each.id] for each in plan.jobs]
    title = f"Matrix {plan.matrix} in {plan.repository}: {len(plan.jobs)} to run, {len(plan.skipped)} skipped"
    table = Table(title, ["job", "runner", "engine", "device", "id"], rows)
    terminal = make_console()
    console.show_table(terminal, table, max_rows=None)
    console.show_notes(terminal, "Notes", plan.remarks)
    if commands.on_github():
        publish.summarise([markdown.table(table), markdown.bullets(plan.remarks)])
