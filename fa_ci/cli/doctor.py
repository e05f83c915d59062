import json
import sys
from typing import Any

import click

from fa_ci.cli import options, output


@click.command(short_help="Say whether this machine can run a platform.")
@click.option("--platform", default="native", show_default=True, metavar="NAME", help="What the machine is to run.")
@options.named("archs")
@options.named("engine")
@options.named("device")
@options.named("triton")
@click.option("--quick", is_flag=True, help="Leave out the kernel, for which an environment may have to be built.")
@click.option(
    "--deadline", type=click.FloatRange(0.01, 86400), default=120, show_default=True, help="Seconds for the kernel."
)
@click.option("--format", "form", type=click.Choice(["console", "json"]), default="console", show_default=True)
@options.remember_config
@options.verbose
def doctor(quick: bool, deadline: float, form: str, verbose: bool, **request: Any) -> None:
    """Say whether this machine can run a platform, and how to mend what it cannot.

    It exits with 3 if a check fails. A runner that is to have a GPU is checked with --device gpu.
    """
    from fa_ci.config.model import BUNDLED_KERNELS
    from fa_ci.errors import InfrastructureError
    from fa_ci.flows.doctor import examine

    config, job = options.resolve_job(package=BUNDLED_KERNELS, **request)
    progress, checks = output.progress(verbose, stderr=form == "json"), []
    for check in examine(config, job, None if quick else deadline, progress):
        checks.append(check)
        if form == "console":
            progress.note(f"  {check.name:<11} {check.status:<8} {check.detail}")
    failed = [check.name for check in checks if check.status == "failed"]
    if form == "json":
        click.echo(
            json.dumps({"platform": job.platform_name, "ready": not failed, "checks": checks}, default=vars, indent=1)
        )
    else:
        warned = [check.name for check in checks if check.status == "warning"]
        if failed:
            progress.note(f"NOT READY for {job.platform_name}: {', '.join(failed)}")
        elif warned:
            progress.note(f"READY for {job.platform_name}, with warnings on: {', '.join(warned)}")
        else:
            progress.note(f"READY for {job.platform_name}")
    sys.exit(InfrastructureError.exit_code if failed else 0)
