import sys
from pathlib import Path
from typing import Any

import click

from fa_ci.cli import options, output
from fa_ci.errors import InfrastructureError


@click.command(short_help="Find the first Triton on which a package fails.")
@options.of_a_request("bisect")
@click.option("--good", required=True, metavar="REF", help="A Triton release or commit on which the package passes.")
@click.option("--bad", required=True, metavar="REF", help="One on which it fails.")
@options.out
def bisect(good: str, bad: str, out: Path | None, verbose: bool, **request: Any) -> None:
    """Find the first Triton release, or commit, on which a package fails to compile or to pass its tests.

    With --stage bench, one is bad if the package is slower on it than on --good.
    It exits with 0 once that is found. After an interruption, the same command goes on where it was.
    """
    from fa_ci.flows.bisect import Bisection

    config, job = options.resolve_job(**request)
    progress = output.progress(verbose)
    bisection = Bisection(config, job, out, progress)
    culprit = bisection.run(good, bad)
    progress.note(f"\n{culprit.evidence.reason}\nResults: {culprit.evidence.results}")
    if len(culprit.suspects) > 1:
        suspects = ", ".join(culprit.suspects)
        progress.note(
            f"UNDECIDED: {bisection.subject}: skipped ones hide the first bad {culprit.kind} among {suspects}"
        )
        sys.exit(InfrastructureError.exit_code)
    title = f" ({culprit.title})" if culprit.title else ""
    progress.note(f"FOUND: {bisection.subject}: the first bad Triton {culprit.kind} is {culprit.suspects[0]}{title}")
