"""Typed records as JSON lines in a file, which is how the host and the worker talk to each other."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

from fa_ci.records.variables import EVENTS_VARIABLE, value_of


@dataclass
class Message:
    """Every subclass is a dataclass, and is known on the other side by its name."""

    _kinds: ClassVar[dict[str, type[Message]]] = {}

    def __init_subclass__(cls) -> None:
        assert cls.__name__ not in Message._kinds, "two kinds of message have one name"
        Message._kinds[cls.__name__] = cls

    def as_json(self) -> str:
        return json.dumps({"kind": type(self).__name__, "fields": asdict(self)})

    @staticmethod
    def from_json(line: str | bytes) -> Any:
        message = json.loads(line)
        return Message._kinds[message["kind"]](**message["fields"])


def append(path: str | Path, message: Message) -> None:
    """Append a line in one write, so that several processes can share the file and a crash loses nothing."""
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    try:
        os.write(descriptor, message.as_json().encode() + b"\n")
    finally:
        os.close(descriptor)


def emit(event: Message) -> None:
    """Tell the host, if one is listening."""
    if path := value_of(EVENTS_VARIABLE):
        append(path, event)


class Reader:
    """Reads a growing file, each complete line once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offset = 0

    def read(self) -> Iterator[Any]:
        with self.path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                try:
                    yield Message.from_json(line)
                except ValueError:
                    continue  # a full disk has torn it, and the case that it belonged to stays unfinished
