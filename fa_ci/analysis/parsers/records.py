"""fa-ci's own JSON: objects, or lists of them, that start a line among whatever else is printed."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from fa_ci.config import units
from fa_ci.records.result import Benchmark

_START = re.compile(r'^[ \t]*(?=\{\s*"|\[\s*\{)', re.MULTILINE)
_Number = Annotated[float, Field(allow_inf_nan=False, strict=True)]


class _Row(BaseModel):
    id: str = Field(validation_alias=AliasChoices("id", "name"), min_length=1)
    value: _Number | None = None
    samples: list[_Number] = []
    unit: str = ""
    backend: str = ""
    metric: str = "value"
    higher_is_better: bool | None = None
    chart: str = ""
    length: int | None = Field(default=None, gt=0)


def parse(text: str, stated_unit: str | None = None) -> Iterator[Benchmark]:
    decoder, at = json.JSONDecoder(), 0
    while start := _START.search(text, at):
        try:
            value, at = decoder.raw_decode(text, start.end())
        except (ValueError, RecursionError):
            line = text[start.end() :].partition("\n")[0]
            if re.search(r'"(value|samples)"\s*:', line) or re.fullmatch(r'\{\s*"(id|name)"[^}]*', line):
                raise ValueError(f"this row is not valid JSON: {line[:120]}") from None
            at = start.end() + 1
            continue
        rows = value.get("benchmarks", [value]) if isinstance(value, dict) else value
        for row in rows if isinstance(rows, list) else ():
            if isinstance(row, dict) and row.keys() & {"value", "samples"}:  # else a line of somebody's log
                yield _benchmark(row, stated_unit)


def _benchmark(fields: dict[str, Any], stated_unit: str | None) -> Benchmark:
    shown = json.dumps(fields)[:120]
    try:
        row = _Row.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"`{problem['loc'][0]}` in {shown}: {problem['msg'].lower()}") from None
    samples = row.samples or ([] if row.value is None else [row.value])
    higher = units.higher_is_better(row.unit) if row.higher_is_better is None else row.higher_is_better
    if not samples:
        raise ValueError(f"{shown} has no sample")
    if not stated_unit and (higher is None or not row.unit):
        raise ValueError(f"{shown} needs a `unit`, and `higher_is_better` unless that is a time or a rate")
    return Benchmark(
        id=row.id,
        backend=row.backend,
        metric=row.metric,
        unit=row.unit,
        higher_is_better=bool(higher),
        samples=samples,
        chart=row.chart,
        length=row.length,
    )
