"""The tables of Triton's `perf_report`: a title, then pandas' right-aligned columns with the keys first."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fa_ci.config import units
from fa_ci.records.result import Benchmark

_ROW = re.compile(r"\d+ ")
_SUFFIX = re.compile(r"(.*) \(([^()]*)\)")
_MEASURED = re.compile(r"-?(\d+\.\d{4,}|\d\.\d+e[-+]\d+|inf|NaN)")
_LENGTH = re.compile(r"n_?ctx|seq|len|^(n|s|sk|mkv)$", re.IGNORECASE)
_REPEATED = "Combined data"  # flash-attention prints its tables once more under this title


@dataclass(frozen=True)
class Hint:
    """What the program told `triton.testing.Benchmark`."""

    keys: int
    label: str


def parse(text: str, hints: Mapping[str, Hint] = {}) -> Iterator[Benchmark]:
    lines = text.splitlines()
    for at, line in enumerate(lines[:-2]):
        title, header = line.strip().removesuffix(":"), lines[at + 1]
        if line.rstrip().endswith(":") and header.startswith(" ") and title != _REPEATED:
            rows = list(itertools.takewhile(_ROW.match, itertools.islice(lines, at + 2, None)))
            if rows and rows[0].startswith("0 "):
                yield from _table(title, *_cells(header, rows), hints.get(title))


def _cells(header: str, rows: list[str]) -> tuple[list[str], list[list[str]]]:
    """Cut the lines into columns.

    Names and values can hold spaces, so a column ends only where every line has the end of a word.
    """
    ends = set.intersection(*({word.end() for word in re.finditer(r"\S+", line)} for line in (header, *rows)))
    spans = list(itertools.pairwise([len(rows[-1].split()[0]), *sorted(ends)]))
    names, *values = ([line[start:end].strip() for start, end in spans] for line in (header, *rows))
    return names, values


def _table(title: str, names: list[str], rows: list[list[str]], hint: Hint | None) -> Iterator[Benchmark]:
    keys = hint.keys if hint else _count_keys(names, rows)
    along = next((at for at in reversed(range(keys)) if _LENGTH.search(names[at])), None)
    never_filled = {name for at, name in enumerate(names) if not any(_number(row[at]) > 0 for row in rows)}
    for row in rows:
        # Whole numbers print as 16.0 or 16, depending on the other columns.
        values = [re.sub(r"^(-?\d+)\.0+$", r"\1", cell) for cell in row[:keys]]
        words = [f"{name}={value}" for name, value in zip(names, values, strict=False)]
        length = int(values[along]) if along is not None and values[along].isdecimal() else None
        chart = " ".join([title, *(word for at, word in enumerate(words) if at != along)]) if length else ""
        for name, cell in zip(names[keys:], row[keys:], strict=True):
            backend, unit = _backend_and_unit(name, hint)
            if name != "Diff" and name not in never_filled:
                value = _number(cell)
                higher = bool(units.higher_is_better(unit))
                case = " ".join([title, *words]).strip()
                yield Benchmark(
                    id=case,
                    backend=backend,
                    metric="value",
                    unit=unit,
                    higher_is_better=higher,
                    samples=[value],
                    chart=chart,
                    length=length,
                )


def _count_keys(names: list[str], rows: list[list[str]]) -> int:
    """Guess how many columns are keys.

    From the right, measurements have many decimals, or the label that Triton 3.6 gives them all.
    """
    label = _SUFFIX.fullmatch(names[-1]) if names else None

    def is_measured(at: int) -> bool:
        return bool(label and names[at].endswith(f" ({label[2]})")) or all(_MEASURED.fullmatch(r[at]) for r in rows)

    keys = max(len(names) - 1, 0)
    while keys > 1 and is_measured(keys - 1):
        keys -= 1
    return keys


def _backend_and_unit(name: str, hint: Hint | None) -> tuple[str, str]:
    """Read a column's back end and unit, the same on every Triton.

    Its own name wins over the table's label, which is often left unedited.
    """
    labels = [hint.label] if hint else []
    while (match := _SUFFIX.fullmatch(name)) and (match[2] in ("", *labels) or units.find(match[2])):
        name, labels = match[1], [match[2], *labels]
    own = units.find(name) if re.search(r"flop|/s|bps", name, re.IGNORECASE) else None
    return name, own or next(filter(None, map(units.find, labels)), "")


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan
