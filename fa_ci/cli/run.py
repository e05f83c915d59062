import sys
from pathlib import Path
from typing import Any

import click

from fa_ci.cli import options


@click.command()
@options.job
@options.triton
@options.stages
@options.out
@click.option("--dry-run", is_flag=True, help="Say what would be done, and do none of it.")
def run(out: Path | None, dry_run: bool, verbose: bool, **request: Any) -> None:
    """Install, verify, compile, test and benchmark a package on a platform."""
    from fa_ci.flows import dry_run as dry_run_flow
    from fa_ci.flows.run import execute
    from fa_ci.reports import console
    from fa_ci.reports.progress import Progress

    config, job = options.plan_job(**request)
    progress = Progress(verbose=verbose)
    if dry_run:
        progress.note(dry_run_flow.describe(config, job))
        return
    recording = execute(config, job, out, progress)
    console.show(progress.console, recording.result, recording.folder.path)
    sys.exit(recording.exit_code)
