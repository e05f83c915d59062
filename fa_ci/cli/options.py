"""Options that several commands share."""

import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import MISSING
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from fa_ci.request import MAX_JOBS, Declared, Request, declared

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
out = click.option("--out", type=FOLDER, help="Where to leave the results.  [default: a new folder in the cache]")
verbose = click.option("-v", "--verbose", is_flag=True, help="Show the commands' output as it comes.")
jobs = click.option(
    "--jobs", type=click.IntRange(1, MAX_JOBS), metavar="N", help="Worker processes.  [default: all that memory allows]"
)

_PATHS = {
    "folder": EXISTING_FOLDER,
    "results": click.Path(exists=True, path_type=Path),
    "file": click.Path(dir_okay=False, path_type=Path),
}


def _as_an_option(each: Declared) -> Callable[[F], F]:
    if each.field == "config_file":
        return remember_config
    kind = _PATHS[each.option.path] if each.kind is Path else getattr(each.kind, "parse", each.kind)
    return click.option(
        each.option.name,
        each.field,
        metavar=each.option.flag.partition(" ")[2] or None,
        type=click.Choice(each.choices) if each.choices else kind,
        is_flag=each.kind is bool,
        multiple=each.is_many,
        help=each.option.help + (" Repeatable." if each.is_many else ""),
        **{"required": True} if each.default is MISSING else {"default": each.default},
    )


def named(field: str) -> Callable[[F], F]:
    """Return one of a run's options, for a command that makes no `Request`."""
    return _as_an_option(next(each for each in declared() if each.field == field))


def of_a_request(command: str) -> Callable[[F], F]:
    """Add all the options that `Request` declares for the command."""

    def add(function: F) -> F:
        function = verbose(function)
        for each in reversed(list(declared())):
            if command in each.option.commands:
                function = _as_an_option(each)(function)
        return function

    return add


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


def to_repeat(command: str, **options: str | tuple[str, ...] | None) -> str:
    """Return the start of a command line, with those of the options that are set."""
    words = ["fa-ci", command]
    for name, values in {"config": named_config() and str(named_config()), **options}.items():
        for value in [values] if isinstance(values, str) else values or ():
            words += [f"--{name}", value]
    return shlex.join(words)


def named_config() -> Path | None:
    return click.get_current_context().meta.get("config")


def load_config(file: Path | None = None) -> "Config":
    from fa_ci.config.load import load

    return load(file or named_config() or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None))


def resolve_job(**options: Any) -> "tuple[Config, Job]":
    from fa_ci.planning.job import resolve

    config = load_config()
    return config, resolve(config, Request(config_file=named_config(), **options))
