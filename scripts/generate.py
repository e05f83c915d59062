"""Writes what follows from declarations: the manual's tables of options and keys, and the schema for editors.

Run it after you change `fa_ci/request.py` or a model of `fa_ci/config`. With `--check` it writes nothing, and exits
with 1 if a file is stale. In a page, a table stands between `<!-- NAME -->` and `<!-- end -->`.
"""

import inspect
import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel
from schema import schema

from fa_ci.config.grids import GridRow
from fa_ci.config.packages import Bench, Package, Suite
from fa_ci.config.platforms import Platform
from fa_ci.config.routing import MatrixRow, RunnerRule
from fa_ci.request import declared

ROOT = Path(__file__).resolve().parents[1]
MODELS = {model.__name__: model for model in (Platform, Package, Suite, Bench, GridRow, MatrixRow, RunnerRule)}
FIELD = re.compile(r"(?:^    # (?P<above>.+)\n)?^    (?P<name>\w+): .+?(?:  # (?P<beside>.+))?$", re.MULTILINE)


def table(heading: str, rows: Iterable[tuple[str, str]]) -> str:
    lines = [f"| {heading} | Meaning |", "|---|---|", *(f"| `{name}` | {text} |" for name, text in rows)]
    return "\n".join(lines)


def options() -> Iterator[tuple[str, str]]:
    for each in declared():
        choices = "\\|".join(each.choices)
        yield (
            f"{each.option.flag} {choices}".strip(),
            each.option.help + " Repeatable" if each.is_many else each.option.help.removesuffix("."),
        )


def keys(model: type[BaseModel]) -> Iterator[tuple[str, str]]:
    """A key's meaning is the comment beside or above its field. A row of a matrix also has some options of a run."""
    meanings = {each.field: f"As `{each.option.name}`" for each in declared()} if model is MatrixRow else {}
    for owner in (
        each for each in model.__mro__ if each.__module__.startswith("fa_ci.") and each.__name__ != "_WithOptions"
    ):
        fields = FIELD.finditer(inspect.getsource(owner))
        meanings |= {each["name"]: text for each in fields if (text := each["above"] or each["beside"])}
    for name, field in model.model_fields.items():
        default = field.default
        is_worth_saying = not field.is_required() and default and type(default) in (str, int, float)
        yield name, f"{meanings[name]}. Default: `{default}`" if is_worth_saying else meanings[name]


def filled(marker: re.Match[str]) -> str:
    name = marker[1]
    body = table("Option", options()) if name == "Request" else table("Key", keys(MODELS[name]))
    return f"<!-- {name} -->\n{body}\n<!-- end -->"


def files() -> Iterator[tuple[Path, str]]:
    yield ROOT / "fa_ci/config/fa-ci.schema.json", json.dumps(schema(), indent=1, sort_keys=True) + "\n"
    for page in ROOT.glob("docs/*.md"):
        yield page, re.sub(r"<!-- ([A-Z]\w+) -->.*?<!-- end -->", filled, page.read_text(), flags=re.DOTALL)


def main() -> None:
    for file, text in files():
        if file.read_text() != text:
            if "--check" in sys.argv:
                sys.exit(f"{file} is stale. Run `python scripts/generate.py`.")
            file.write_text(text)


if __name__ == "__main__":
    main()
