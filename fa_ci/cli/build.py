import click

from fa_ci.cli import options, output
from fa_ci.errors import UsageError


@click.command()
@options.platform
@options.triton
@click.option("--push", is_flag=True, help="Push the image, and print its name by digest.")
@click.option("--registry", metavar="REPOSITORY", help="Where to push.  [default: the platform's `registry`]")
@options.remember_config
@options.verbose
def build(platform: str, triton: str | None, push: bool, registry: str | None, verbose: bool) -> None:
    """Build a platform's Docker image, and print its tag."""
    from fa_ci.flows import build as flow
    from fa_ci.planning.job import pinned

    chosen = pinned(options.load_config().platform(platform), triton)
    registry = registry or chosen.registry
    if push and not registry:
        raise UsageError("--push needs a repository. Pass --registry, or set the platform's `registry`.")
    click.echo(flow.build(platform, chosen, registry if push else None, output.progress(verbose, stderr=True)))
