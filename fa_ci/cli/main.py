"""The `fa-ci` program: its commands, its signals and its exit codes.

A command's module imports the rest of fa-ci only once it runs, which keeps `--help` quick.
"""

import atexit
import signal
import sys
import traceback
from types import FrameType

import click

from fa_ci import __version__
from fa_ci.cli import (
    accept,
    bisect,
    build,
    check,
    compare,
    conform,
    dispatch,
    doctor,
    explore,
    init,
    job,
    listing,
    plan,
    prune,
    report,
    run,
    sanitize,
    shell,
    streams,
    submit,
    upgrade,
)
from fa_ci.cli.options import remember_config
from fa_ci.errors import INTERRUPTIONS, FaCiError, Interrupted, describe
from fa_ci.github.commands import guard_output, on_github


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="fa-ci")
@remember_config
def cli() -> None:
    """Builds and validates attention kernels per platform, with or without a GPU.

    \b
    Exit codes: 0 passed, 1 the package failed, 2 wrong usage or configuration,
    3 infrastructure, 129, 130 and 143 interrupted.
    """


for command in (
    run.run,
    check.check,
    sanitize.sanitize,
    explore.explore,
    conform.conform,
    upgrade.upgrade,
    bisect.bisect,
    compare.compare,
    report.report,
    accept.accept,
    plan.plan,
    job.job,
    submit.submit,
    dispatch.dispatch,
    build.build,
    init.init,
    listing.listing,
    shell.shell,
    doctor.doctor,
    prune.prune,
):
    cli.add_command(command)


def _interrupt(number: int, frame: FrameType | None) -> None:
    for each in INTERRUPTIONS:  # GitHub sends two, and the second must not cut the clean-up short
        signal.signal(each, lambda *_: None)
    raise Interrupted(number)


def main() -> None:
    streams.make_tolerant()
    for each in INTERRUPTIONS:
        if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN:  # as it is under `nohup`
            signal.signal(each, _interrupt)
    if on_github():
        for guard in guard_output():
            atexit.register(guard.end_line)
    try:
        cli(prog_name="fa-ci")
    except Interrupted as interrupt:
        click.echo(f"fa-ci: {interrupt}", err=True)
        sys.exit(interrupt.exit_code)
    except Exception as error:
        from fa_ci.records.secrets import Redactor

        redact = Redactor()
        if not isinstance(error, (FaCiError, OSError)):
            click.echo(redact(traceback.format_exc()), err=True)
        failure = describe(error)
        click.echo(f"fa-ci: error: {redact(str(failure))}", err=True)
        sys.exit(failure.exit_code)
