from pathlib import Path
from typing import Any

import click

from fa_ci.cli import options, output
from fa_ci.errors import UsageError


@click.command(cls=output.WritesAResult, short_help="Build a platform's image, or a package's wheels.")
@options.of_a_request("build")
@click.option("--push", is_flag=True, help="Push the image, and print its name by digest.")
@click.option("--registry", metavar="REPOSITORY", help="Where to push.  [default: the platform's `registry`]")
@click.option("--out", type=options.FOLDER, help="Build the package's wheels into this folder, for `run --wheels`.")
@click.option("--with-kernels", is_flag=True, help="With --out, compile the tests' kernels, for `run --kernels`.")
def build(push: bool, registry: str | None, out: Path | None, with_kernels: bool, verbose: bool, **asked: Any) -> None:
    """Build a platform's Docker image, and print its tag. With --out, build a compiled package; it needs no GPU."""
    from fa_ci.flows import build as flow
    from fa_ci.planning.job import pinned
    from fa_ci.request import Request

    output.supersede(out)
    config, request = options.load_config(), Request(config_file=options.named_config(), **asked)
    if out:
        if push:
            raise UsageError("Push the image first, and pass the name that it prints to --image.")
        progress = output.progress(verbose)
        output.conclude(progress, (flow.kernels if with_kernels else flow.wheels)(config, request, out, progress))
        return
    if with_kernels:
        raise UsageError("--with-kernels needs --out, the folder to leave them in.")
    if any(asked[name] for name in ("package", "source", "ref", "flags", "image")):
        raise UsageError("An image holds no package. To build the package's wheels, add --out.")
    chosen = pinned(config.platform(request.platform), request.triton)
    registry = registry or chosen.registry
    if push and not registry:
        raise UsageError("--push needs a repository. Pass --registry, or set the platform's `registry`.")
    progress = output.progress(verbose, stderr=True)
    click.echo(flow.build(request.platform, chosen, registry if push else None, progress, request.engine))
