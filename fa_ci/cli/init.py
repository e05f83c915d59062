import click

from fa_ci.cli import options


@click.command()
@options.remember_config
def init() -> None:
    """Write a fa-ci.yaml for the project in this folder. Nothing is overwritten."""
    from fa_ci.flows.init import write_config

    file = options.named_config() or options.DEFAULT_CONFIG
    write_config(file)
    click.echo(f"Wrote {file}. Look it over, then try: fa-ci run --platform rocm6.0")
