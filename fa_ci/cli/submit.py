import sys
from pathlib import Path

import click

from fa_ci.cli import options, output


@click.command(short_help="Run a matrix's jobs through Slurm.")
@click.option("--matrix", default="pr", show_default=True, metavar="NAME", help="`fa-ci list matrices` names them.")
@options.optional_repository
@options.workflow_inputs
@click.option("--out", type=options.FOLDER, help="A folder that the nodes see too.  [default: a new one in the cache]")
@options.remember_config
def submit(matrix: str, repository: str, out: Path | None, **inputs: str | None) -> None:
    """Send each job of a matrix to sbatch, wait for them, and merge their results.

    A job that is cancelled, preempted, out of time or never started is missing, and fails the run. Ctrl-C cancels
    the jobs.
    """
    from fa_ci.analysis.verdict import EXIT_CODES
    from fa_ci.flows import submit as flow
    from fa_ci.planning.scheduling import Planner
    from fa_ci.reports import console

    folder = flow.make_folder(out)
    config = options.load_config()
    planner = Planner(config, repository, config_file=options.named_config(), for_slurm=True)
    progress = output.progress()
    overview = flow.submit(config, planner.plan(matrix, options.given(inputs)), folder, progress)
    output.publish(overview)
    console.show_overview(progress.console, overview, folder)
    sys.exit(EXIT_CODES[overview.verdict])
