import click

from fa_ci.cli import options


@click.command(short_help="Write a configuration and a workflow for this project.")
@click.option("--from", "origin", metavar="URL@REF", help="The git URL to install fa-ci from.  [default: this one's]")
@options.remember_config
def init(origin: str | None) -> None:
    """Write a fa-ci.yaml and a GitHub workflow for the project in this folder. Nothing is overwritten."""
    from fa_ci.flows.init import set_up

    for line in set_up(options.named_config() or options.DEFAULT_CONFIG, origin):
        click.echo(line)
