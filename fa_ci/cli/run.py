from pathlib import Path
from typing import Any

import click

from fa_ci.cli import options, output
from fa_ci.records.shards import Shard

_RESULTS = click.Path(exists=True, path_type=Path)


def _shard(context: click.Context, parameter: click.Parameter, text: str | None) -> Shard | None:
    try:
        return None if text is None else Shard.parse(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command(cls=output.WritesAResult, short_help="Install, compile, test and benchmark a package.")
@options.job
@options.triton
@options.stages
@click.option("--shard", metavar="I/N", callback=_shard, help="Only the I-th of N even parts of the work.")
@click.option("--durations", type=_RESULTS, help="Earlier results to balance shards by.  [default: the baseline]")
@click.option("--baseline", type=_RESULTS, help="The base's results. A test that fails the same way there is excused.")
@click.option("--strict", is_flag=True, help="Label failures against the baseline, but excuse none.")
@options.benchmarks
@click.option("--against", metavar="REF", help="Also build this revision, and time the two in turns.")
@options.history
@options.image
@click.option("--wheels", type=options.EXISTING_FOLDER, help="Install what `fa-ci build --out` left here.")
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
