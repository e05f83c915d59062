import shlex
import sys
from pathlib import Path

import click

from fa_ci.cli import options, output


@click.command(
    cls=output.WritesAResult,
    context_settings={"allow_interspersed_args": False},
    short_help="Compile the kernels that a program launches, with no GPU.",
)
@click.option(
    "--arch", "archs", multiple=True, required=True, metavar="ARCH", help="Such as gfx942 or h100; repeatable."
)
@click.option(
    "--triton", "refs", multiple=True, metavar="REF", help="A release or commit; repeatable.  [default: yours]"
)
@options.out
@options.remember_config
@options.verbose
@click.argument("command", nargs=-1, required=True)
def check(
    archs: tuple[str, ...], refs: tuple[str, ...], out: Path | None, verbose: bool, command: tuple[str, ...]
) -> None:
    """Compile every Triton kernel that COMMAND launches, for GPUs that need not be here.

    \b
    Example: fa-ci check --arch mi300x --arch h100 --triton 3.2.0 -- pytest tests/
    """
    from fa_ci.config.load import load
    from fa_ci.config.platforms import TRITON_REPOSITORY
    from fa_ci.flows import check as flow
    from fa_ci.planning.job import parse_pin

    output.supersede(out)
    config = load(options.named_config())  # only for architectures of the user's own
    targets = list(dict.fromkeys(map(config.target, archs)))
    pins = list(dict.fromkeys(parse_pin(ref, TRITON_REPOSITORY) for ref in refs))
    progress = output.progress(verbose)
    recording = flow.check(command, targets, pins, out, progress, shlex.join(["fa-ci", *sys.argv[1:]]))
    output.conclude(progress, recording)
