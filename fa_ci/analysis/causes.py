"""Says how something fails, in words that stay the same from run to run, and groups failures by that."""

import re
import unicodedata
from collections.abc import Sequence

from fa_ci.analysis import measures
from fa_ci.records.result import Case

# What changes between two runs that fail in the same way.
_VOLATILE = (
    r"^\s*\+\s+(where|and) .*",  # pytest's account of a failed `assert`
    r"^(Mismatched elements|Greatest relative difference|Max relative difference|The smallest failing case).*",
    r"^\s*(ACTUAL|DESIRED|x|y): array\(.*",
    r" at index \([\d, ]*\)|\. At \[[\d, ]*\] it is .*|, the first at \[[\d, ]*\]",
    r"(?<=tensor\()\[.*",
    r"0x[0-9a-fA-F]+",
    r"(?<=/)tmp[a-z0-9_]{8}\b",  # the name of a temporary file
    r"(?<![\w.])/[^\s'\"]*/",  # the folders of an absolute path
)
_LINE_NUMBER = re.compile(r"^(at \S+):\d+:", re.MULTILINE)
# Python adds these to some errors from 3.12 on. A file of known failures can come from another Python.
_SUGGESTION = re.compile(r"(\. Did| Or did) you (mean:|forget to import) '[\w.]+'\??")
_PLACE = re.compile(r" at \S+\.py(:.*)?$")
_SIZE = re.compile(r"(?<![\w.])(-?\d+\.\d+(?:e[-+]?\d+)?|-?\d+e[-+]?\d+)(?![\w.]\w)")
# The names of measures, by whether they are better when higher or when lower.
_SIMILARITY = re.compile(r"(cos|simil|correl|snr|accuracy|recall)[^<>,;]{0,25}$", re.IGNORECASE)
_ERROR = re.compile(r"((?<![a-z])err|diff|off by|deviat)[^<>,;]{0,25}$", re.IGNORECASE)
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


def without_place(description: str) -> str:
    return _PLACE.sub("", description)


def opening(description: str) -> str:
    """Return the words before the first value."""
    before_numbers = _ANY_NUMBER.split(_normal(without_place(description)), maxsplit=1)[0]
    return re.split(r"tensor\(|array\(", before_numbers)[0].strip()


def _normal(description: str) -> str:
    return unicodedata.normalize("NFC", " ".join(without_line_numbers(_SUGGESTION.sub("", description)).split()))


def without_line_numbers(text: str) -> str:
    return re.sub(r'(\.py"?)(:\d+)+|(?<=\bline )\d+', lambda found: found[1] or "", text)


def is_no_worse(seen: str, now: str) -> bool:
    """Compare two descriptions, where nothing was measured. Their words and whole numbers must be equal."""
    before, after = (_SIZE.split(_normal(each)) for each in (seen, now))
    words = before[::2]
    return words == after[::2] and all(map(_is_no_worse, words, map(float, before[1::2]), map(float, after[1::2])))


def _is_no_worse(name: str, before: float, after: float) -> bool:
    """Judge a reported measure by the words before it. One of an unknown kind may move either way, but not far."""
    if _ERROR.search(name):
        return abs(after) <= measures.CLEARLY * abs(before)
    if _SIMILARITY.search(name):
        return not measures.has_fallen(before, after, bound=max(before, 1))
    if 0 < abs(1 - before) < 0.05:  # a similarity or a ratio, whose best is 1
        return abs(1 - after) <= measures.CLEARLY * abs(1 - before)
    smaller, larger = sorted((abs(before), abs(after)))
    return before * after >= 0 and larger <= measures.CLEARLY * smaller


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
