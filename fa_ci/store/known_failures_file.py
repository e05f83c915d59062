"""Edits a file of known failures, and keeps each comment with its entry."""

import io
import sys
from pathlib import Path
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from fa_ci.analysis.accepting import Changes
from fa_ci.config import known_failures, nodes
from fa_ci.config.known_failures import KnownFailure
from fa_ci.store import files

_NEW_FILE = """\
# Failures that do not block a run, as long as they get no worse. `fa-ci accept` keeps this list up to date.
# Write down the reasons. Delete an entry to make its failure block again.
version: 1
"""


def write(path: Path, changes: Changes) -> None:
    """ruamel.yaml ties a comment to the entry before it. So those between entries are taken out, and put back."""
    text = nodes.read_text(path, known_failures.MAX_BYTES) if path.exists() else ""
    text, comments = _without_comments_between_entries(text)
    editor = YAML()
    editor.width, editor.preserve_quotes = sys.maxsize, True
    editor.indent(sequence=4, offset=2)
    document = editor.load(text) or editor.load(f"{text}\n{_NEW_FILE}".lstrip())
    document["failures"] = _edited(document.get("failures") or CommentedSeq(), changes)
    edited = io.StringIO()
    editor.dump(document, edited)
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write(path.resolve(), _with_comments(edited.getvalue(), _of_the_entries_that_stay(comments, changes)))


def _edited(items: Any, changes: Changes) -> CommentedSeq:
    edited = CommentedSeq()
    for at, item in enumerate(items):
        if at in changes.changed:
            _rewrite(item, changes.changed[at])
        if at not in changes.removed:
            if at in items.ca.items:  # the comment at the end of an entry that takes one line
                edited.ca.items[len(edited)] = items.ca.items[at]
            list.append(edited, item)
    list.extend(edited, map(_as_item, changes.added))
    return edited


def _as_item(entry: KnownFailure) -> dict[str, Any]:
    item = entry.model_dump(exclude_defaults=True)
    if entry.evidence:
        item["evidence"] = CommentedMap({key: int(n) if n.is_integer() else n for key, n in entry.evidence.items()})
        item["evidence"].fa.set_flow_style()
    return item


def _rewrite(item: Any, entry: KnownFailure) -> None:
    new = _as_item(entry)
    item["fails"] = new["fails"]
    for key in reversed(known_failures.KEYS_OF_EVIDENCE):
        if key not in new:
            item.pop(key, None)
        elif key in item:
            item[key] = new[key]
        else:
            item.insert(list(item).index("fails") + 1, key, new[key])


def _first_lines(text: str) -> list[int]:
    """Return the line on which each entry starts."""
    root = yaml.compose(text, Loader=nodes.Loader)
    listed = (
        next((value for key, value in root.value if key.value == "failures"), None) if root and root.value else None
    )
    return [item.start_mark.line for item in listed.value] if isinstance(listed, yaml.SequenceNode) else []


def _is_between_entries(line: str, indentation: int) -> bool:
    """A comment that is indented further than the list belongs to the entry before it."""
    return not line.strip() or (line.lstrip().startswith("#") and line.index("#") <= indentation)


def _without_comments_between_entries(text: str) -> tuple[str, list[list[str]]]:
    """Also return the lines above each entry, and last those at the end of the file."""
    lines, starts = text.removesuffix("\n").split("\n"), _first_lines(text)
    comments: list[list[str]] = []
    taken: set[int] = set()
    indentation = 0
    for start in [*starts, len(lines)] if starts else ():
        if start < len(lines):
            start -= lines[start - 1].strip() == "-"
            indentation = len(lines[start]) - len(lines[start].lstrip())
        first = start
        is_on_its_own_line = start == len(lines) or lines[start].lstrip().startswith(("-", "{"))
        while (
            is_on_its_own_line
            and first
            and first - 1 not in taken
            and _is_between_entries(lines[first - 1], indentation)
        ):
            first -= 1
        comments.append(lines[first:start])
        taken.update(range(first, start))
    return "".join(f"{line}\n" for at, line in enumerate(lines) if at not in taken), comments or [[]]


def _of_the_entries_that_stay(comments: list[list[str]], changes: Changes) -> list[list[str]]:
    """A comment goes with its entry. One that a blank line sets apart is a heading, and stays."""
    kept: list[list[str]] = []
    headings: list[str] = []
    for at, lines in enumerate(comments[:-1]):
        if at in changes.removed:
            heading = lines[: max((number + 1 for number, line in enumerate(lines) if not line.strip()), default=0)]
            headings += heading if "".join(heading).strip() else []
        else:
            kept.append(headings + lines)
            headings = []
    return [*kept, *([] for _ in changes.added), headings + comments[-1]]


def _with_comments(text: str, comments: list[list[str]]) -> str:
    lines = text.removesuffix("\n").split("\n")
    above = dict(zip(_first_lines(text), comments, strict=False))
    whole = [each for at, line in enumerate(lines) for each in (*above.get(at, ()), line)]
    return "".join(f"{line}\n" for line in whole + comments[-1])
