import shlex
import sys
from pathlib import Path

import click

from fa_ci.cli import options, output
from fa_ci.cli.sanitize import DEFAULT_ARCH
from fa_ci.durations import Duration


@click.command(
    cls=output.WritesAResult,
    context_settings={"allow_interspersed_args": False},
    short_help="Run a project's tests on inputs that they do not list.",
)
@click.option("--arch", metavar="ARCH", help=f"The GPU to emulate.  [default: {DEFAULT_ARCH}]")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="A seed always tries the same.")
@click.option("--budget", type=Duration.parse, metavar="DURATION", help="Such as 90s or 10m.  [default: none]")
@click.option("--triton", metavar="REF", help="A release or commit.  [default: yours]")
@options.jobs
@options.out
@options.remember_config
@options.verbose
@click.argument("command", nargs=-1, required=True)
def explore(
    arch: str | None,
    seed: int,
    budget: Duration | None,
    triton: str | None,
    jobs: int | None,
    out: Path | None,
    verbose: bool,
    command: tuple[str, ...],
) -> None:
    """Run the pytest tests of COMMAND with their tensors in other layouts, and with other sizes and options.

    \b
    Example: fa-ci explore --budget 10m -- pytest tests/
    """
    from fa_ci.config.platforms import TRITON_REPOSITORY
    from fa_ci.flows import explore as flow
    from fa_ci.planning.job import parse_pin

    output.supersede(out)
    config = options.load_config()
    request = flow.Request(
        argv=command,
        target=config.target(arch or DEFAULT_ARCH),
        pin=parse_pin(triton, TRITON_REPOSITORY) if triton else None,
        seed=seed,
        budget=budget if budget and budget.seconds else None,
        jobs=jobs,
        known_failures=config.known_failures_of_exploring(),
        repeat=shlex.join(["fa-ci", *sys.argv[1:]]),
        options=options.to_repeat("explore", arch=arch, triton=triton),
    )
    progress = output.progress(verbose)
    output.conclude(progress, flow.explore(request, out, progress))
