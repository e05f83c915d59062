import sys
from pathlib import Path
from typing import Any

import click

from fa_ci.cli import options


@click.command()
@options.job
@click.option("--triton", required=True, metavar="REF", help="The release or commit to try.")
@options.stages
@options.out
def upgrade(out: Path | None, verbose: bool, **request: Any) -> None:
    """Run a package on the platform's Triton and on another, and say what changed.

    The exit code is that of the run on the new Triton.
    """
    from fa_ci.flows import upgrade as flow
    from fa_ci.reports import console, differences, wording
    from fa_ci.reports.progress import Progress

    config, job = options.plan_job(**request)
    progress = Progress(verbose=verbose)
    done = flow.upgrade(config, job, out, progress)
    last = done.runs[-1]
    if done.comparison is None:
        console.show(progress.console, last.result, last.folder.path)
        sys.exit(last.exit_code)
    differences.show(progress.console, done.comparison)
    if notes := wording.left_out(last.result):
        console.section(progress.console, "Left out", "\n".join(f"- {note}" for note in notes))
    progress.note(f"\nResults: {' and '.join(str(run.folder.path) for run in done.runs)}")
    regressions = done.comparison.regressions
    outcome = wording.plural(regressions, "new failure") if regressions else "no new failure"
    if last.exit_code and not regressions:
        outcome += ", but the package fails on both"
    change = flow.change_to_make(config, job, last.result.environment.triton_commit)
    progress.note(
        f"{last.result.verdict.upper()}: {wording.subject(last.result)}: "
        f"Triton {job.platform.triton} brings {outcome}. To adopt it{' anyway' * bool(last.exit_code)}, {change}"
    )
    sys.exit(last.exit_code)
