"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from fa_ci.records.result import STAGES

if TYPE_CHECKING:
    from fa_ci.config.model import Config
    from fa_ci.planning.job import Job

F = TypeVar("F", bound=Callable[..., Any])

DEFAULT_CONFIG = Path("fa-ci.yaml")
FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def _keep_config(context: click.Context, _: click.Parameter, value: Path | None) -> None:
    if value:
        context.meta["config"] = value


# Accepted both before and after the command's name.
remember_config = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_keep_config,
    expose_value=False,
    help="Your configuration.  [default: ./fa-ci.yaml, if there is one]",
)
platform = click.option("--platform", required=True, metavar="NAME", help="Where to check; `fa-ci list` names them.")
triton = click.option("--triton", metavar="REF", help="A Triton release or commit, in place of the platform's pin.")
tier = click.option("--tier", type=click.Choice(["quick", "full"]), default="quick", show_default=True)
device = click.option(
    "--device",
    type=click.Choice(["auto", "gpu", "emulate"]),
    default="auto",
    help="auto: the vendor's GPU if one is here, else emulation.",
)
stages = click.option(
    "--stage", "stages", type=click.Choice(STAGES), multiple=True, help="Only this and what it needs; repeatable."
)
out = click.option("--out", type=FOLDER, help="Where to leave the results.  [default: a new folder in the cache]")
verbose = click.option("-v", "--verbose", is_flag=True, help="Show the commands' output as it comes.")


def job(function: F) -> F:
    """What chooses a package and a platform, and where they run."""
    options = [
        platform,
        click.option("--package", metavar="NAME", help="What to check.  [default: your only one, or fa-kernels]"),
        click.option("--source", type=EXISTING_FOLDER, help="A checkout to use in place of the package's source."),
        click.option("--ref", metavar="REF", help="Another revision of the package."),
        tier,
        click.option("--arch", "archs", multiple=True, metavar="ARCH", help="In place of the platform's; repeatable."),
        click.option(
            "--engine",
            type=click.Choice(["auto", "docker", "host"]),
            default="auto",
            help="auto: Docker if it answers and the GPU or the base image is here, else the host.",
        ),
        device,
        remember_config,
        verbose,
    ]
    for option in reversed(options):
        function = option(function)
    return function


def named_config() -> Path | None:
    return click.get_current_context().meta.get("config")


def load_config() -> "Config":
    from fa_ci.config.load import load

    return load(named_config() or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None))


def plan_job(**options: Any) -> "tuple[Config, Job]":
    from fa_ci.planning.job import Request, plan

    config = load_config()
    return config, plan(config, Request(config_file=named_config(), **options))
