"""Adds runs to a history file, and gives them their trends."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from fa_ci.analysis import trends
from fa_ci.errors import UsageError
from fa_ci.records.history import FORMAT, Entry
from fa_ci.records.result import Result
from fa_ci.store import files

_START = b'{"format": '


def load(file: Path) -> list[Entry]:
    """Read the history. A line that a crash cut short is passed over. Anything else that is no entry is refused."""
    if not file.exists():
        return []
    adapter, entries = TypeAdapter(Entry), []
    lines = files.read_bytes(file).removeprefix(b"\xef\xbb\xbf").splitlines()
    for number, line in enumerate(lines, 1):
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError):
            if line.startswith(_START) or _START.startswith(line.strip()):
                continue
            fields = None
        if isinstance(fields, dict) and isinstance(fields.get("format"), int) and fields["format"] > FORMAT:
            raise UsageError(f"{file}:{number}: this entry is in format {fields['format']}. Upgrade fa-ci.")
        try:
            entries.append(adapter.validate_python(fields))
        except ValidationError:
            raise UsageError(f"{file}:{number}: this is no entry of fa-ci's history. Name another file.") from None
    return entries


def add(results: Sequence[Result], file: Path) -> None:
    """Append the runs, and give them their trends.

    A run that is there already is not added again. The file is only ever appended to.
    """
    timed = [(result, entry) for result in results if (entry := trends.entry(result)).points]
    if not timed:
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_name(f".{file.name}.lock")):
        history = load(file)
        with file.open("a+b") as stream:
            if stream.tell() and os.pread(stream.fileno(), 1, stream.tell() - 1) != b"\n":
                stream.write(b"\n")
            for entry in (entry for _, entry in timed if entry not in history):
                history.append(entry)
                stream.write(json.dumps(asdict(entry)).encode() + b"\n")
    for result, _ in timed:
        result.trends = trends.of(result, history)
