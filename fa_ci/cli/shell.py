import sys
from typing import Any

import click

from fa_ci.cli import options


@click.command(
    context_settings={"allow_interspersed_args": False}, short_help="Open a shell in the environment of a run's tests."
)
@options.of_a_request("shell")
@click.argument("command", nargs=-1)
def shell(command: tuple[str, ...], verbose: bool, **request: Any) -> None:
    """Open a shell, or run COMMAND, in the environment of a run's tests.

    It starts in a copy of the source, which is removed afterwards. The exit code is the command's,
    or 1 if the sanitizer has found an error.
    """
    from fa_ci.flows.shell import open_shell
    from fa_ci.reports.progress import Progress

    config, job = options.resolve_job(**request)
    sys.exit(open_shell(config, job, command, Progress(verbose=verbose, stderr=True)))
