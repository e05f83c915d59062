import click

from fa_ci.cli import options, output


@click.command(short_help="Write a configuration and a workflow for this project.")
@click.option("--from", "origin", metavar="URL@REF", help="The git URL to install fa-ci from.  [default: this one's]")
@click.option("--no-collect", is_flag=True, help="Install nothing, and go by the project's files alone.")
@options.remember_config
def init(origin: str | None, no_collect: bool) -> None:
    """Write a fa-ci.yaml and a GitHub workflow for the project in this folder. Nothing is overwritten.

    It installs the project and collects its tests, to learn what they need.
    """
    from fa_ci.flows.init import set_up

    progress = None if no_collect else output.progress(stderr=True)
    for line in set_up(options.named_config() or options.DEFAULT_CONFIG, origin, progress):
        click.echo(line)
