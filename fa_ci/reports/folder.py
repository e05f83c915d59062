"""The folder that a run leaves: `result.json`, the reports that are rendered from it, and a log per stage."""

import json
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from fa_ci.errors import UsageError
from fa_ci.records.result import FORMAT, STAGES, Result
from fa_ci.records.shards import Shard
from fa_ci.reports import formats
from fa_ci.reports.overview import Overview

T = TypeVar("T")

RESULT = "result.json"
MAX_BYTES = 512 << 20
RENDERERS = {"junit.xml": "junit", "summary.md": "markdown", "report.html": "html"}


@dataclass(frozen=True)
class ResultFolder:
    path: Path

    @classmethod
    def at(cls, out: Path) -> "ResultFolder":
        folder = cls(out.absolute())
        in_the_way = [file.name for file in folder._files() if file.exists()]
        if in_the_way and not folder._is_ours():
            raise UsageError(f"{out} holds a {in_the_way[0]} that is not fa-ci's. Choose another folder for --out.")
        try:
            out.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise UsageError(f"cannot use {out} for --out: {error.strerror}.") from None
        return folder

    def log(self, stage: str) -> Path:
        return self.path / f"{stage}.log"

    def begin(self, result: Result) -> None:
        """Replaces an earlier run's files, so that none of its reports can pass for this run's."""
        self.finish(result)
        for stage in STAGES:
            self.log(stage).unlink(missing_ok=True)
        for name in (RESULT, *RENDERERS):
            for draft in self.path.glob(f".{name}.[0-9]*"):  # of a run that was killed
                draft.unlink(missing_ok=True)

    def save(self, result: Result) -> None:
        write(self.path / RESULT, json.dumps(result, default=vars, indent=1) + "\n")

    def finish(self, result: Result) -> None:
        self.save(result)
        render(Overview([result]), self.path)

    def _files(self) -> list[Path]:
        return [*(self.path / name for name in (RESULT, *RENDERERS)), *map(self.log, STAGES)]

    def _is_ours(self) -> bool:
        try:
            load(self.path)
        except UsageError:
            return False
        return True


def render(overview: Overview, folder: Path) -> None:
    for name, form in RENDERERS.items():
        write(folder / name, formats.RENDERERS[form](overview))


def write(file: Path, text: str) -> None:
    """Whole or not at all."""
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8", errors="replace")
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def load(path: Path) -> Result:
    file = path / RESULT if path.is_dir() else path
    result = read(file, Result, FORMAT)
    try:
        Shard.parse(result.shard or "1/1")
    except ValueError as error:
        raise UsageError(f"{file}: shard: {error}.") from None
    return result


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
    """One of fa-ci's own JSON files."""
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
