"""Writes fa-ci's own files whole or not at all, and reads them with a limit and a clear error."""

import json
import os
from collections import Counter
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from fa_ci.errors import UsageError

T = TypeVar("T")
MAX_BYTES = 512 << 20


def write(file: Path, text: str) -> None:
    """Write the file whole or not at all."""
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8", errors="replace")
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def read_bytes(file: Path, max_bytes: int = MAX_BYTES) -> bytes:
    try:
        if file.stat().st_size > max_bytes:
            raise UsageError(f"{file} is larger than the limit of {max_bytes:,} bytes.")
        return file.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}.") from None


def read_json(file: Path, max_bytes: int = MAX_BYTES) -> Any:
    try:
        return json.loads(read_bytes(file, max_bytes), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is not valid JSON: {error}.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError(f"the key '{Counter(key for key, _ in pairs).most_common(1)[0][0]}' is repeated")
    return fields


def read(file: Path, kind: type[T], known_format: int) -> T:
    """Read one of fa-ci's own JSON files."""
    fields = read_json(file)
    version = fields.get("format") if isinstance(fields, dict) else None
    if version != known_format:
        newer = isinstance(version, int) and version > known_format
        raise UsageError(
            f"{file} is in format {version}. Upgrade fa-ci."
            if newer
            else f"{file} is no {kind.__name__.lower()} of fa-ci."
        )
    try:
        return TypeAdapter(kind).validate_python(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise UsageError(f"{file}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from None
