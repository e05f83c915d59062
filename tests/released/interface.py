"""Prints what a release offers to programs: `python interface.py > interface.json`."""

import ast
import dataclasses
import json

from fa_ci.cli.main import cli
from fa_ci.config.load import load
from fa_ci.records import result
from fa_ci.resources import bundled


def interface():
    """Return one line for each thing, so that a later release's must be a superset."""
    lines = []
    for name, command in cli.commands.items():
        for parameter in command.params:
            lines += [f"command {name} {word}" for word in parameter.opts if word.startswith("-")]
            lines += [f"command {name} {parameter.opts[-1]} {each}" for each in getattr(parameter.type, "choices", ())]
    config = load()
    for section in ("platforms", "packages", "targets", "matrices", "grids"):
        lines += [f"{section} {name}" for name in getattr(config, section)]
    for name, model in type(config).model_json_schema()["$defs"].items():
        lines += [f"key {name}.{key}" for key in model["properties"]]
    for kind in filter(dataclasses.is_dataclass, vars(result).values()):
        lines += [f"field {at} of {kind.__name__} is {each.name}" for at, each in enumerate(dataclasses.fields(kind))]
    for node in ast.parse((bundled("kernels") / "fa_kernels/api.py").read_text()).body:
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            lines += [f"parameter {at} of {node.name} is {each.arg}" for at, each in enumerate(node.args.args)]
    return sorted(lines)


if __name__ == "__main__":
    print(json.dumps(interface(), indent=0))
