"""Options that several commands share."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import click

from fa_ci import engine_table
from fa_ci.records.problems import Peer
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
archs = click.option("--arch", "archs", multiple=True, metavar="ARCH", help="In place of the platform's; repeatable.")
engine = click.option(
    "--engine",
    type=click.Choice(engine_table.choices()),
    default="auto",
    help="auto: Docker if it answers and the GPU or the base image is here, Apptainer for a SIF file, else the host.",
)
stages = click.option(
    "--stage", "stages", type=click.Choice(STAGES), multiple=True, help="Only this and what it needs; repeatable."
)
image = click.option("--image", metavar="NAME", help="Run in this image, which `fa-ci build --push` made.")
out = click.option("--out", type=FOLDER, help="Where to leave the results.  [default: a new folder in the cache]")
verbose = click.option("-v", "--verbose", is_flag=True, help="Show the commands' output as it comes.")


history = click.option(
    "--history", type=click.Path(dir_okay=False, path_type=Path), help="The history file to add benchmarks to."
)


def benchmarks(function: F) -> F:
    peers = click.Choice([*get_args(Peer), "none"])
    function = click.option(
        "--peer", "peers", type=peers, multiple=True, help="Time only these beside it; repeatable."
    )(function)
    return click.option(
        "--grid", "grids", multiple=True, metavar="NAME", help="The microbenchmark's cases; repeatable."
    )(function)


def job(function: F) -> F:
    """Add the options that choose a package and a platform, and where they run."""
    options = [
        platform,
        click.option("--package", metavar="NAME", help="What to check.  [default: your only one, or fa-kernels]"),
        click.option("--source", type=EXISTING_FOLDER, help="A checkout to use in place of the package's source."),
        click.option("--ref", metavar="REF", help="Another revision of the package."),
        tier,
        archs,
        click.option("--flag", "flags", multiple=True, metavar="NAME=VALUE", help="Set a build flag; repeatable."),
        engine,
        device,
        remember_config,
        verbose,
    ]
    for option in reversed(options):
        function = option(function)
    return function


def _repository(context: click.Context, parameter: click.Parameter, value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+/(?!\.+$)[A-Za-z0-9_.-]+", value):
        raise click.BadParameter(f"expected OWNER/NAME, not '{value}'")
    return value


repository = click.option("--repository", required=True, metavar="OWNER/NAME", callback=_repository, help="On GitHub.")
optional_repository = click.option(
    "--repository",
    default="local/none",
    metavar="OWNER/NAME",
    callback=_repository,
    help="Also use the rows and rules that name this repository.",
)


def workflow_inputs(function: F) -> F:
    """Add the options for what a manual run of a workflow can change."""
    helps = {
        "--platform": "Only these platforms, with commas between them.",
        "--package": "These packages, in place of the matrix's.",
        "--ref": "Another revision of the package.",
        "--triton": "Another Triton release or commit.",
        "--tier": "quick or full.",
    }
    for name, text in reversed(helps.items()):
        function = click.option(name, help=text)(function)
    return function


def given(inputs: Mapping[str, str | None]) -> dict[str, str]:
    """Leave out the empty inputs. A workflow passes an input that nobody set as empty text."""
    return {name: value.strip() for name, value in inputs.items() if value and value.strip()}


def named_config() -> Path | None:
    return click.get_current_context().meta.get("config")


def load_config(file: Path | None = None) -> "Config":
    from fa_ci.config.load import load

    return load(file or named_config() or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None))


def resolve_job(**options: Any) -> "tuple[Config, Job]":
    from fa_ci.planning.job import Request, resolve

    config = load_config()
    return config, resolve(config, Request(config_file=named_config(), **options))
