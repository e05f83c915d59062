"""Reads YAML into a tree that remembers lines and keeps every scalar as the text that was typed."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from fa_ci.errors import UsageError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_NODES = 100_000  # for each MAX_BYTES, with aliases expanded

_NULLS = ("", "~", "null", "Null", "NULL")
Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass(frozen=True)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    file: Path
    line: int
    null: bool = False

    @property
    def entries(self) -> "dict[str, Node]":
        return self.value if isinstance(self.value, dict) else {}

    def error(self, key: str, message: str) -> UsageError:
        return UsageError(
            f"{self.file}:{self.line}: {key}: {message}" if key else f"{self.file}:{self.line}: {message}"
        )

    def find(self, path: tuple[str | int, ...]) -> "Node":
        """Return the deepest node on `path`."""
        node = self
        for step in path:
            if step in node.entries:
                node = node.entries[str(step)]
            elif isinstance(node.value, list) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
        return node

    def plain(self, keep_nulls: bool = False) -> Any:
        """Convert to strings, lists and dicts. A null entry is left out, except under `env`, where it is text too."""
        if isinstance(self.value, dict):
            return {k: v.plain(k == "env") for k, v in self.value.items() if keep_nulls or not v.null}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return self.value


def read(
    file: Path, max_bytes: int = MAX_BYTES, expected: str = "`version:` and `packages:`. `fa-ci init` writes an example"
) -> Node:
    text = read_text(file, max_bytes)
    try:
        _check_depth(text, file)
        root = yaml.compose(text, Loader=Loader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise UsageError(f"{file}:{line}: this line holds a control character. Remove it.") from None
    builder = _Builder(file, max_nodes=MAX_NODES * max_bytes // MAX_BYTES)
    node = Node({}, file, 1) if root is None else builder.build(root, root.start_mark.line + 1, 0)
    if not (node.null or isinstance(node.value, dict)):
        raise node.error("", f"expected keys such as {expected}.")
    return Node(node.entries, file, node.line)


def read_text(file: Path, max_bytes: int) -> str:
    try:
        with file.open("rb") as stream:
            data = stream.read(max_bytes + 1)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise UsageError(f"{file}: larger than the limit of {max_bytes:,} bytes")
    try:
        return re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise UsageError(f"{file}:{line}: not UTF-8 or UTF-16. Save the file as UTF-8.") from None


def _check_depth(text: str, file: Path) -> None:
    """Refuse a file that is nested too deeply.

    The composer recurses, so depth is measured on the flat stream of events first.
    """
    depth = 0
    for event in yaml.parse(text, Loader=Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH and event.start_mark:
            raise UsageError(f"{file}:{event.start_mark.line + 1}: nested deeper than the limit of {MAX_DEPTH} levels")


def _syntax_error(error: yaml.MarkedYAMLError, text: str, file: Path) -> UsageError:
    mark = error.problem_mark or error.context_mark
    number = mark.line if mark else 0
    line = "".join(text.split("\n")[number : number + 1])
    if re.match(r" *\t", line):
        return UsageError(f"{file}:{number + 1}: this line is indented with a tab. YAML needs spaces.")
    before = text.split("\n")[max(number - 1, 0) : number + 1]  # the parser often notices a line late
    if pasted := [at for at, each in enumerate(before, max(number, 1)) if "\N{NO-BREAK SPACE}" in each]:
        return UsageError(f"{file}:{pasted[0]}: this line holds a no-break space. Type a plain one in its place.")
    problem = ", ".join(filter(None, (error.context, error.problem)))
    hint = "Check the indentation, and quote text that holds `: ` or starts with `*`, `[` or `{`."
    return UsageError(f"{file}:{number + 1}: not valid YAML: {problem}. {hint}")


class _Builder:
    def __init__(self, file: Path, max_nodes: int) -> None:
        self.file = file
        self.max_nodes = max_nodes
        self.count = 0

    def build(self, source: yaml.Node, line: int, depth: int) -> Node:
        self.count += 1
        if self.count > self.max_nodes or depth > MAX_DEPTH:
            limits = f"{self.max_nodes:,} values and {MAX_DEPTH} levels"
            raise UsageError(f"{self.file}:{line}: with its aliases expanded, the file is past the limits of {limits}")
        if isinstance(source, yaml.ScalarNode):
            return Node(source.value, self.file, line, null=not source.style and source.value in _NULLS)
        if isinstance(source, yaml.SequenceNode):
            return Node([self.build(v, v.start_mark.line + 1, depth + 1) for v in source.value], self.file, line)
        return Node(self._mapping(source, depth), self.file, line)

    def _mapping(self, source: yaml.Node, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        for key, value in source.value:
            node = self.build(value, key.start_mark.line + 1, depth + 1)
            if not isinstance(key, yaml.ScalarNode):
                raise node.error("", "a key must be plain text")
            if key.value in own:
                raise node.error(key.value, f"repeats the key of line {own[key.value].line}. Keep one of them.")
            own[key.value] = node
        merge = own.pop("<<", None)
        if merge is None:
            return own
        merged: dict[str, Node] = {}
        for part in reversed(merge.value) if isinstance(merge.value, list) else [merge]:
            if not isinstance(part.value, dict):
                raise part.error("<<", "only maps can be merged")
            merged |= part.value
        return merged | own
