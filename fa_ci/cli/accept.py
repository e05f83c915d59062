from pathlib import Path

import click

from fa_ci.cli import options


@click.command(short_help="Accept the failures of a run, so that only new ones block.")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--reason", help="Why the new entries may stay.  [default: that they already failed]")
@options.remember_config
def accept(folders: tuple[Path, ...], reason: str | None) -> None:
    """Accept the failures of the runs in or below each DIR, so that only new ones block.

    It writes the file that the package's `known_failures` names, and removes the entries that now pass.
    """
    from fa_ci.flows import accept as flow
    from fa_ci.reports import wording

    for line in flow.accept(options.load_config(), folders, reason):
        click.echo(wording.printable(line))
