"""Loads the bundled matrices and the user's file, and says where a mistake is."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from fa_ci.config import layering, nodes
from fa_ci.config.model import VERSION, Config
from fa_ci.config.nodes import Node
from fa_ci.config.routing import Exclusion, MatrixRow
from fa_ci.errors import UsageError, suggest
from fa_ci.resources import bundled

MAX_PROBLEMS = 10

M = TypeVar("M", bound=BaseModel)
KeyPath = tuple[str | int, ...]


def load(file: Path | None = None) -> Config:
    """Return the bundled matrices, under `file` if one is given."""
    layers = [_read(path) for path in sorted(bundled("matrices").glob("*.yaml"))]
    own = [_read(file)] if file else []
    root = layering.resolve_extends(reduce(layering.lay_over, layers + own))
    config = validate(Config, root)
    for path, check in _references(config):
        try:
            check()
        except UsageError as error:
            raise root.find(path).error(_dotted(path), str(error)) from None
    for layer in own:
        config._own_packages = tuple(layer.plain().get("packages", ()))
        platforms = layer.entries["platforms"].entries if "platforms" in layer.entries else {}
        pins = {name: node.entries.get("triton") for name, node in platforms.items()}
        config._own_pins = {name: f"{pin.file}:{pin.line}" for name, pin in pins.items() if pin}
    return config


def validate(model: type[M], root: Node) -> M:
    try:
        return model.model_validate(root.plain())
    except ValidationError as error:
        raise _explain(error, model, root) from None


def check_version(root: Node) -> None:
    version = root.entries.get("version")
    if version and version.value not in (str(VERSION), f"{VERSION}.0"):
        newer = isinstance(version.value, str) and version.value.isdecimal() and version.value.strip("0") != ""
        advice = "Upgrade fa-ci." if newer else f"Write `version: {VERSION}`."
        raise version.error("version", f"this fa-ci reads version {VERSION}, not '{version.plain()}'. {advice}")


def _read(file: Path) -> Node:
    root = nodes.read(file)
    check_version(root)
    # Keys that start with x- are a home for anchors.
    entries = {key: node for key, node in root.entries.items() if not key.startswith("x-")}
    return layering.anchor_paths(replace(root, value=entries))


def _references(config: Config) -> Iterator[tuple[KeyPath, Callable[[], object]]]:
    """Yield every name that must stand for something else in the configuration."""
    for name in config.platforms:
        yield ("platforms", name, "archs"), partial(_check_archs, config, name)
    for name, package in config.packages.items():
        yield from ((("packages", name, "grids"), partial(config.grid, grid)) for grid in package.grids)
    for index, rule in enumerate(config.runners):
        if rule.arch:
            yield ("runners", index, "arch"), partial(config.target, rule.arch)
    for name, rows in config.matrices.items():
        for index, row in enumerate(rows):
            yield from _row_references(config, ("matrices", name, index), row)
            yield from (
                (("matrices", name, index, "grids"), partial(config.grid, grid)) for grid in row.options["grids"]
            )
            for at, exclusion in enumerate(row.exclude):
                yield from _row_references(config, ("matrices", name, index, "exclude", at), exclusion)


def _row_references(
    config: Config, path: KeyPath, row: MatrixRow | Exclusion
) -> Iterator[tuple[KeyPath, Callable[[], object]]]:
    for key, find in (("platform", config.platform), ("package", config.package), ("arch", config.target)):
        for each in getattr(row, key):
            yield (*path, key), partial(find, each)


def _check_archs(config: Config, name: str) -> None:
    platform = config.platforms[name]
    if platform.vendor in ("rocm", "cuda") and not platform.archs:
        raise UsageError("name at least one architecture, such as gfx942 or sm_90.")
    for target in map(config.target, platform.archs):
        if platform.vendor not in (target.vendor, "native"):
            raise UsageError(f"{target.arch} is no {platform.vendor} architecture. Change it, or `vendor`.")


def _explain(error: ValidationError, model: type[BaseModel], root: Node) -> UsageError:
    problems: dict[tuple[Path, int], str] = {}
    # A misspelt key is also a missing one, and the misspelling is the better message.
    found = sorted(error.errors(), key=lambda problem: problem["type"] == "missing")
    misspelt = {problem["loc"][:-1] for problem in found if problem["type"] == "extra_forbidden"}
    for problem in found:
        # Pydantic adds steps for the members of a union and for a map's keys.
        path = tuple(step for step in problem["loc"] if "[" not in str(step))
        if problem["type"] == "missing" and path[:-1] in misspelt:
            continue
        node = root.find(path)
        problems.setdefault((node.file, node.line), str(node.error(_dotted(path), _message(problem, model, path))))
    return UsageError("\n".join(list(problems.values())[:MAX_PROBLEMS]))


def _message(problem: Any, model: type[BaseModel], path: KeyPath) -> str:
    kind, given = problem["type"], problem["input"]
    if kind == "extra_forbidden":
        return f"unknown key. {suggest(str(path[-1]), _keys_at(model, path[:-1]))}"
    if kind == "missing":
        can_extend = model is Config and len(path) == 3
        return "this key is required. Add it, or use `extends`." if can_extend else "this key is required."
    if kind == "literal_error" and "'" in problem["ctx"]["expected"]:
        choices = problem["ctx"]["expected"].split("'")[1::2]
        return f"'{given}' is not allowed. {suggest(str(given), choices)}"
    if kind == "value_error":
        return f"{problem['ctx']['error']}.".replace("?.", "?")
    if kind in ("model_type", "dict_type"):
        return "expected a map of `key: value` lines."
    if kind == "tuple_type":
        return "expected a list, such as [a, b]."
    if kind in ("string_type", "literal_error"):
        return "expected text. Quote it if it holds `: ` or starts with `[` or `{`."
    return f"{problem['msg'].replace('Input should be', 'expected')} (found '{given}')."


def _keys_at(model: Any, path: KeyPath) -> list[str]:
    for step in path:
        if isinstance(model, type) and issubclass(model, BaseModel):
            model = model.model_fields[str(step)].annotation
        else:  # a map or a list: the step names one of its members
            model = [argument for argument in get_args(model) if argument is not Ellipsis][-1]
    return list(model.model_fields)


def _dotted(path: KeyPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
