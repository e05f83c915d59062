"""The folder that a run leaves: `result.json`, the reports that are rendered from it, and a log per stage."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from fa_ci.errors import UsageError
from fa_ci.records.result import FORMAT, STAGES, Result
from fa_ci.records.shards import Shard
from fa_ci.reports import formats, left_out
from fa_ci.reports.overview import Overview
from fa_ci.store import files

RESULT = "result.json"
SCRIPTS = "triton-faults"  # the folder of the scripts that show them
RENDERERS = {"junit.xml": "junit", "summary.md": "markdown", "report.html": "html"}
NAMES = (RESULT, *RENDERERS, *(f"{stage}.log" for stage in STAGES))


@dataclass(frozen=True)
class ResultFolder:
    path: Path

    @classmethod
    def at(cls, out: Path) -> "ResultFolder":
        folder = cls(out.absolute())
        in_the_way = [file.name for file in (*folder._files(), folder.path / SCRIPTS) if file.exists()]
        if in_the_way and not folder.is_ours():
            raise UsageError(f"{out} holds a {in_the_way[0]} that is not fa-ci's. Choose another folder for --out.")
        try:
            out.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise UsageError(f"cannot use {out} for --out: {error.strerror}.") from None
        return folder

    def log(self, stage: str) -> Path:
        return self.path / f"{stage}.log"

    def begin(self, result: Result) -> None:
        """Replace an earlier run's files, so that none of its reports can pass for this run's."""
        self.clear()
        self.finish(result)
        for name in (RESULT, *RENDERERS):
            for draft in self.path.glob(f".{name}.[0-9]*"):  # of a run that was killed
                draft.unlink(missing_ok=True)

    def save(self, result: Result) -> None:
        stored = replace(result, left_out=left_out.omissions(result))
        files.write(self.path / RESULT, json.dumps(stored, default=vars, indent=1) + "\n")

    def finish(self, result: Result) -> None:
        self.save(result)
        render(Overview([result]), self.path)

    def clear(self) -> None:
        for file in self._files():
            file.unlink(missing_ok=True)
        shutil.rmtree(self.path / SCRIPTS, ignore_errors=True)

    def _files(self) -> list[Path]:
        return [self.path / name for name in NAMES]

    def is_ours(self) -> bool:
        try:
            load(self.path)
        except UsageError:
            return False
        return True


@contextmanager
def superseding(out: Path | None, *, inputs: Sequence[Path | None] = ()) -> Iterator[None]:
    """Make sure that an earlier result in `out` does not outlive the block, however that ends.

    It goes at once, unless it is among `inputs`, as when a run is its own next baseline.
    """
    if out is None or not ResultFolder(out).is_ours():
        yield
        return
    folder, earlier = ResultFolder(out), (out / RESULT).stat()
    if not any(path and (out / RESULT).resolve().is_relative_to(path.resolve()) for path in inputs):
        folder.clear()
    try:
        yield
    finally:
        if (out / RESULT).exists() and (out / RESULT).stat().st_mtime_ns == earlier.st_mtime_ns:
            folder.clear()


def render(overview: Overview, folder: Path) -> None:
    for name, form in RENDERERS.items():
        files.write(folder / name, formats.RENDERERS[form](overview))


def load(path: Path) -> Result:
    file = path / RESULT if path.is_dir() else path
    result = files.read(file, Result, FORMAT)
    try:
        Shard.parse(result.shard or "1/1")
    except ValueError as error:
        raise UsageError(f"{file}: shard: {error}.") from None
    return result
