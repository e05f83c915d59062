import sys
from pathlib import Path

import click

from fa_ci.cli import options, output
from fa_ci.errors import UsageError, suggest


@click.command(cls=output.WritesAResult, short_help="Carry out one job of a plan.")
@click.argument("home", metavar="PLAN", type=options.EXISTING_FOLDER)
@click.argument("name", metavar="ID")
@options.out
@options.verbose
def job(home: Path, name: str, out: Path | None, verbose: bool) -> None:
    """Carry out one job of the plan that `fa-ci plan --out PLAN` made, with its image and its baseline."""
    from fa_ci.flows import job as flow
    from fa_ci.reports import console
    from fa_ci.slurm import submission
    from fa_ci.store import plan_folder

    output.supersede(out)
    plan, progress = plan_folder.load(home), output.progress(verbose)
    config = submission.configuration(home) or options.load_config(plan.config_path)
    builds, jobs = {each.id: each for each in plan.builds}, {each.id: each for each in plan.jobs}
    if name in builds:
        image = flow.build(config, builds[name], out or home, progress) if builds[name].registry else None
        progress.note(image or "")
        if builds[name].wheels_for:
            recording = flow.build_wheels(config, plan, builds[name], image, out or home, progress)
            console.show(progress.console, recording.result, recording.folder.path)
            if recording.exit_code:
                sys.exit(recording.exit_code)
        # If this fails, the job compiles them itself, and meets the cause again.
        for recording in flow.build_kernels(config, plan, builds[name], image, out or home, progress):
            console.show(progress.console, recording.result, recording.folder.path)
        return
    if name not in jobs:
        raise UsageError(f"the plan has no job '{name}'. {suggest(name, [*builds, *jobs])}")
    recording = flow.run(config, plan, jobs[name], home, out, progress)
    console.show(progress.console, recording.result, recording.folder.path)  # the merge publishes it
    sys.exit(0 if flow.is_empty_shard(recording) else recording.exit_code)
