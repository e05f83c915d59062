from pathlib import Path
from typing import Any

import click

from fa_ci.cli import options, output


@click.command(cls=output.WritesAResult, short_help="Install, compile, test and benchmark a package.")
@options.of_a_request("run")
@options.out
@click.option("--dry-run", is_flag=True, help="Say what would be done, and do none of it.")
def run(out: Path | None, dry_run: bool, verbose: bool, **request: Any) -> None:
    """Install, verify, compile, test and benchmark a package on a platform."""
    from fa_ci.flows import dry_run as dry_run_flow
    from fa_ci.flows.run import execute

    if not dry_run:
        output.supersede(out, request["baseline"], request["durations"])
    config, job = options.resolve_job(**request)
    progress = output.progress(verbose)
    if dry_run:
        progress.note(dry_run_flow.describe(config, job))
        return
    recording = execute(config, job, out, progress)
    output.conclude(progress, recording)
