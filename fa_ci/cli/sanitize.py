import shlex
import sys
from pathlib import Path

import click

from fa_ci.cli import options, output
from fa_ci.request import Execute

DEFAULT_ARCH = "sm_90"


@click.command(
    cls=output.WritesAResult,
    context_settings={"allow_interspersed_args": False},
    short_help="Find faults of memory and launches in a program's kernels.",
)
@click.option("--arch", metavar="ARCH", help=f"The GPU to emulate, where one is emulated.  [default: {DEFAULT_ARCH}]")
@click.option(
    "--device",
    type=click.Choice(["auto", "gpu", "emulate"]),
    default="emulate",
    show_default=True,
    help="gpu: NVIDIA's compute-sanitizer instead. auto: that, if it and a GPU are here.",
)
@click.option(
    "--tool",
    "tools",
    type=click.Choice(["memcheck", "racecheck", "synccheck"]),
    multiple=True,
    help="Of compute-sanitizer; repeatable.  [default: memcheck]",
)
@click.option("--triton", metavar="REF", help="A release or commit.  [default: yours]")
@options.named("tier")
@options.named("execute")
@options.jobs
@options.out
@options.remember_config
@options.verbose
@click.argument("command", nargs=-1, required=True)
def sanitize(
    arch: str | None,
    device: str,
    tools: tuple[str, ...],
    triton: str | None,
    tier: str,
    execute: Execute,
    jobs: int | None,
    out: Path | None,
    verbose: bool,
    command: tuple[str, ...],
) -> None:
    """Run COMMAND, and report the stray accesses, races and unwritten memory of its Triton kernels.

    \b
    Example: fa-ci sanitize -- pytest tests/
    """
    from fa_ci.config.load import load
    from fa_ci.config.platforms import TRITON_REPOSITORY
    from fa_ci.flows import sanitize as flow
    from fa_ci.planning.job import parse_pin

    output.supersede(out)
    request = flow.Request(
        argv=command,
        device=device,
        target=load(options.named_config()).target(arch or DEFAULT_ARCH),
        pin=parse_pin(triton, TRITON_REPOSITORY) if triton else None,
        tier=tier,
        execute=execute,
        tools=tuple(dict.fromkeys(tools)),
        repeat=shlex.join(["fa-ci", *sys.argv[1:]]),
        jobs=jobs,
        options=options.to_repeat(
            "sanitize",
            arch=arch,
            device=device if device != "emulate" else None,
            tool=tools,
            triton=triton,
            tier=tier if tier != "quick" else None,
            execute=execute if execute != "source" else None,
        ),
    )
    progress = output.progress(verbose)
    output.conclude(progress, flow.sanitize(request, out, progress))
