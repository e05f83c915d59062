import sys
from pathlib import Path
from typing import Any

import click

from fa_ci.cli import options, output


@click.command(short_help="Say what another Triton would change.")
@options.of_a_request("upgrade")
@click.option("--triton", required=True, metavar="REF", help="The release or commit to try, or `latest`.")
@options.out
def upgrade(out: Path | None, verbose: bool, **request: Any) -> None:
    """Run a package on the platform's Triton and on another, and say what changed.

    The exit code is that of the run on the new Triton.
    """
    from fa_ci.environments import triton_history
    from fa_ci.flows import upgrade as flow
    from fa_ci.github import commands, publish
    from fa_ci.reports import console, differences, left_out, wording

    for side in ("current", "new"):
        output.supersede(out and out / side)
    newest = triton_history.newest() if request["triton"] == "latest" else None
    config, job = options.resolve_job(**request | {"triton": newest or request["triton"]})
    progress = output.progress(verbose)
    if newest and config.platform(job.platform_name).triton.release == newest:
        progress.note(f"{job.platform_name} is pinned to the newest Triton, {newest}. Nothing was run.")
        return
    done = flow.upgrade(config, job, out, progress)
    last = done.runs[-1]
    if done.comparison is None:
        output.conclude(progress, last)
    if commands.on_github():
        publish.summarise(differences.as_markdown(done.comparison))
        publish.annotate([last.result])
    differences.show(progress.console, done.comparison)
    console.show_notes(progress.console, "Left out", left_out.notes(last.result))
    progress.note(f"\nResults: {' and '.join(str(run.folder.path) for run in done.runs)}")
    outcome = differences.outcome([done.comparison])
    if last.exit_code and not done.comparison.regressions + done.comparison.slowdowns:
        outcome += ", but the package fails on both"
    adopt = "To adopt it anyway" if last.exit_code else "To adopt it"
    change = flow.change_to_make(config, job, last.result.environment.triton_commit)
    progress.note(
        f"{last.result.verdict.upper()}: {wording.subject(last.result)}: "
        f"Triton {job.platform.triton} brings {outcome}. {adopt}, {change}"
    )
    sys.exit(last.exit_code)
