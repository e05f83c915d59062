import sys
from pathlib import Path

import click

from fa_ci.errors import InfrastructureError, PackageError

_RESULTS = click.Path(exists=True, path_type=Path)


@click.command(short_help="Show what changed between two runs.")
@click.argument("base", type=_RESULTS)
@click.argument("head", type=_RESULTS)
@click.option("--format", "form", type=click.Choice(["console", "markdown"]), default="console", show_default=True)
@click.option(
    "--min-effect", type=click.FloatRange(0.001, 1), help="The least change of speed that counts, such as 0.05."
)
def compare(base: Path, head: Path, form: str, min_effect: float | None) -> None:
    """Show what changed from the run in BASE to the run in HEAD, by vendor.

    It exits with 1 if something fails in HEAD that did not in BASE, or is slower.
    """
    from fa_ci.flows.compare import compare_folders
    from fa_ci.reports import differences, markdown, wording
    from fa_ci.reports.progress import Progress

    comparisons, progress = compare_folders(base, head, min_effect), Progress()
    for comparison in comparisons:
        if form == "markdown":
            click.echo(markdown.joined(differences.as_markdown(comparison)))
        else:
            progress.heading(comparison.head)
            differences.show(progress.console, comparison)
    if unfinished := [run for each in comparisons for run in (each.base, each.head) if run.verdict == "error"]:
        raise InfrastructureError(
            f"one of the runs ended in an error, so the comparison is partial: {unfinished[0].reason}"
        )
    regressions = sum(each.regressions + each.slowdowns for each in comparisons)
    if not regressions and not all(each.has_common_ground for each in comparisons):
        raise PackageError(
            "nothing was compared: the runs share no architecture, no test, and no benchmark on one device."
        )
    if form == "console":
        outcome = differences.outcome(comparisons)
        progress.note(f"\n{'FAILED' if regressions else 'PASSED'}: {wording.subject(comparisons[-1].head)}: {outcome}")
    sys.exit(1 if regressions else 0)
