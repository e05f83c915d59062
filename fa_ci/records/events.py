"""JSON lines from the worker to the host, and the environment variables that tell the worker what to do."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Event = dict[str, Any]

EVENTS_VARIABLE = "FA_CI_EVENTS"  # the file to append to
WORKER_VARIABLE = "FA_CI_WORKER"  # the folder that holds the worker's source
EMULATION_VARIABLE = "FA_CI_EMULATION"  # a `records.targets.Emulation`
SUITE_VARIABLE = "FA_CI_SUITE"  # the file that holds a `records.suites.SuiteOrders`

MESSAGE_LIMIT = 4000


def emit(event: str, **fields: Any) -> None:
    """Appends a line in one write, so that several processes can share the file and a crash loses nothing."""
    path = os.environ.get(EVENTS_VARIABLE)
    if not path:
        return
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    try:
        os.write(descriptor, json.dumps({"event": event, **fields}).encode() + b"\n")
    finally:
        os.close(descriptor)


def clip(text: str, limit: int = MESSAGE_LIMIT) -> str:
    """Keeps both ends of a long text: the cause tends to be at one of them."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit} characters left out]\n{text[-limit // 2 :]}"


class EventReader:
    """Reads a growing file, each complete line once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offset = 0

    def read(self) -> Iterator[Event]:
        with self.path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                try:
                    yield json.loads(line)
                except ValueError:
                    continue  # torn by a full disk; the case that it belonged to stays unfinished
