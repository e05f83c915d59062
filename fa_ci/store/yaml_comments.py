"""Takes the lines of comment out of a YAML list of maps, and puts them back after the list has been edited.

ruamel.yaml ties a comment to what comes before it, and people write it above what it is about.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import yaml

from fa_ci.config import nodes


@dataclass
class OfAnEntry:
    above: list[str] = field(default_factory=list)
    above_keys: dict[str, list[str]] = field(default_factory=dict)
    below: list[str] = field(default_factory=list)  # they are indented further than the list


@dataclass
class Comments:
    entries: list[OfAnEntry]
    at_the_end: list[str]

    def without(self, removed: Collection[int]) -> "Comments":
        """A comment goes with its entry. One that a blank line sets apart is a heading, and stays."""
        kept, headings = [], list[str]()
        for at, own in enumerate(self.entries):
            if at not in removed:
                kept.append(OfAnEntry(headings + own.above, own.above_keys, own.below))
                headings = []
                continue
            last_blank = max((number for number, line in enumerate(own.above) if not line.strip()), default=0)
            headings += own.above[: last_blank + 1] if "".join(own.above[:last_blank]).strip() else []
        return Comments(kept, headings + self.at_the_end)


@dataclass(frozen=True)
class _Entry:
    start: int
    keys: dict[str, int]  # those that are on a later line


def _entries(text: str, key: str, lines: list[str]) -> Iterator[_Entry]:
    root = yaml.compose(text, Loader=nodes.Loader)
    listed = next((value for name, value in root.value if name.value == key), None) if root and root.value else None
    for item in listed.value if isinstance(listed, yaml.SequenceNode) else ():
        first = item.start_mark.line
        later = {name.value: name.start_mark.line for name, _ in item.value if name.start_mark.line > first}
        yield _Entry(first - (lines[first - 1].strip() == "-"), later)


def _lines_of_comment(text: str, lines: list[str]) -> set[int]:
    """Blank lines count too. Within a text of several lines, neither is one."""
    found = {at for at, line in enumerate(lines) if not line.strip() or line.lstrip().startswith("#")}
    for token in yaml.scan(text, Loader=nodes.Loader):
        if isinstance(token, yaml.ScalarToken) and token.start_mark and token.end_mark:
            found.difference_update(range(token.start_mark.line + 1, token.end_mark.line + bool(token.end_mark.column)))
    return found


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def take_out(text: str, key: str) -> tuple[str, Comments]:
    """`key` names the list, at the top of the document."""
    lines = text.removesuffix("\n").split("\n")
    left, taken = _lines_of_comment(text, lines), set[int]()

    def above(line: int) -> list[str]:
        first = line
        while first - 1 in left and first - 1 not in taken:
            first -= 1
        taken.update(range(first, line))
        return lines[first:line]

    comments: list[OfAnEntry] = []
    indentation = 0

    def after_the_last_entry(between: list[str]) -> list[str]:
        while comments and between and between[0].strip() and _indentation(between[0]) > indentation:
            comments[-1].below.append(between.pop(0))
        return between

    for entry in _entries(text, key, lines):
        own = after_the_last_entry(above(entry.start)) if lines[entry.start].lstrip().startswith(("-", "{")) else []
        comments.append(OfAnEntry(own, {name: above(line) for name, line in entry.keys.items()}))
        indentation = _indentation(lines[entry.start])
    at_the_end = after_the_last_entry(above(len(lines))) if comments else []
    return "".join(f"{line}\n" for at, line in enumerate(lines) if at not in taken), Comments(comments, at_the_end)


def put_back(text: str, key: str, comments: Comments) -> str:
    """The list can have gained entries at its end."""
    lines = text.removesuffix("\n").split("\n")
    entries = list(_entries(text, key, lines))
    before: dict[int, list[str]] = defaultdict(list)
    ends = [entry.start for entry in entries[1:]] + [len(lines)]
    for entry, end, own in zip(entries, ends, comments.entries, strict=False):
        before[entry.start] += own.above
        for name, above in own.above_keys.items():
            before[entry.keys.get(name, end)] += above
        before[end] += own.below
    before[len(lines)] += comments.at_the_end
    whole = [each for at, line in enumerate(lines) for each in (*before[at], line)] + before[len(lines)]
    return "".join(f"{line}\n" for line in whole)
