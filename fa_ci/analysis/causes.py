"""Says how something fails, in words that stay the same from run to run, and groups failures by that."""

import math
import re
import unicodedata
from collections.abc import Sequence

from fa_ci.records.result import Case

# Two measured errors count as one size within this factor. Tests with unseeded inputs vary by less.
SAME_SIZE = 3

# What changes between two runs that fail in the same way.
_VOLATILE = (
    r"^\s*\+\s+(where|and) .*",  # pytest's account of a failed `assert`
    r"^(Mismatched elements|Greatest relative difference|Max relative difference|The smallest failing case).*",
    r"^\s*(ACTUAL|DESIRED|x|y): array\(.*",
    r" at index \([\d, ]*\)|\. At \[[\d, ]*\] it is .*|, the first at \[[\d, ]*\]",
    r"(?<=tensor\()\[.*",
    r"0x[0-9a-fA-F]+",
    r"(?<![\w.])/[^\s'\"]*/",  # the folders of an absolute path
)
_LINE_NUMBER = re.compile(r"^(at \S+):\d+:", re.MULTILINE)
_SIZE = re.compile(r"(?<![\w.])-?(\d+\.\d+(?:e[-+]?\d+)?|\d+e[-+]?\d+)(?![\w.]\w)")
_ANY_NUMBER = re.compile(r"(?<![A-Za-z_\d])-?(\d[\d,]*(\.\d+)?(e[-+]?\d+)?|nan|inf)\b")
_LENGTH = 600


def describe(status: str, message: str) -> str:
    """Put a failure on one line: its status, its cause and the failing statement, without the line's number."""
    cause = message.strip().partition("\n\n")[0].partition("\nThe smallest failing case")[0]
    cause = _LINE_NUMBER.sub(r"\1:", cause)
    for pattern in _VOLATILE:
        cause = re.sub(pattern, "", cause, flags=re.MULTILINE)
    words = "".join(each if each.isprintable() else " " for each in cause).split()
    return " ".join([f"{status}:", *words])[:_LENGTH].strip()


def is_same(first: str, second: str) -> bool:
    """Compare two descriptions. The words and whole numbers must be equal, and measured errors of one size."""
    first, second = (unicodedata.normalize("NFC", " ".join(each.split())) for each in (first, second))
    if _SIZE.sub("#", first) != _SIZE.sub("#", second):
        return False
    sizes = zip(_SIZE.findall(first), _SIZE.findall(second), strict=False)
    return all(_is_one_size(float(one), float(other)) for one, other in sizes)


def _is_one_size(one: float, other: float) -> bool:
    return math.isclose(one, other) or max(one, other) <= SAME_SIZE * min(one, other)


def headline(message: str) -> str:
    """Return what failures of one cause have in common: their first line, without its numbers."""
    return _ANY_NUMBER.sub("#", describe("", message.strip().partition("\n")[0]))


def group(cases: Sequence[Case]) -> list[list[Case]]:
    """Group failures that differ only in their numbers, and keep their order."""
    groups: dict[object, list[Case]] = {}
    for case in cases:
        standing = (case.status, case.excused, case.triage, case.known, bool(case.known_as))
        groups.setdefault((headline(case.message), case.source, standing), []).append(case)
    return list(groups.values())
