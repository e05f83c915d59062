"""Edits a file of known failures, and keeps each comment with its entry."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from fa_ci.analysis.accepting import Changes
from fa_ci.config import known_failures, nodes
from fa_ci.config.known_failures import Base, KnownFailure
from fa_ci.store import files, yaml_comments

_NEW_FILE = """\
# Failures that do not block a run, as long as they get no worse. `fa-ci accept` keeps this list up to date.
# Write down the reasons. Delete an entry to make its failure block again.
version: 1
"""


def write(path: Path, changes: Changes, bases: Sequence[Base] = ()) -> None:
    text = nodes.read_text(path, known_failures.MAX_BYTES) if path.exists() else ""
    text, comments = yaml_comments.take_out(text, "failures")
    editor = YAML()
    editor.width, editor.preserve_quotes = sys.maxsize, True
    editor.indent(sequence=4, offset=2)
    document = editor.load(text) or editor.load(f"{text}\n{_NEW_FILE}".lstrip())
    document["failures"] = _edited(document.get("failures") or CommentedSeq(), changes)
    for base in bases:
        _note(document, base)
    edited = io.StringIO()
    editor.dump(document, edited)
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write(
        path.resolve(), yaml_comments.put_back(edited.getvalue(), "failures", comments.without(changes.removed))
    )


def _note(document: Any, base: Base) -> None:
    """A package has one base on each platform."""
    if not document.get("bases"):
        document.pop("bases", None)
        document.insert(list(document).index("failures"), "bases", CommentedSeq())
    fields = base.model_dump()
    old = [each for each in document["bases"] if (each["package"], each["platform"]) == (base.package, base.platform)]
    if old:
        old[0].update(fields)
    else:
        document["bases"].append(fields)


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
