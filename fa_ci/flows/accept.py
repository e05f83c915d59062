"""`fa-ci accept`: brings a package's file of known failures up to date with finished runs."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from fa_ci.analysis import known
from fa_ci.config import known_failures, nodes
from fa_ci.config.known_failures import KnownFailure
from fa_ci.config.model import Config
from fa_ci.errors import UsageError
from fa_ci.records.result import SETUP_STAGES, Result
from fa_ci.reports import wording
from fa_ci.store import earlier_runs, files

_NEW_FILE = """\
# Failures that do not block a run, as long as they fail in the same way. `fa-ci accept` keeps this list up to date.
# Write down the reasons. Delete an entry to make its failure block again.
version: 1
"""


def accept(config: Config, folders: Sequence[Path], reason: str | None) -> list[str]:
    """Write the files, and say what changed. If any run cannot be accepted, nothing is written."""
    if reason is not None and not reason.strip():
        raise UsageError("--reason is empty. Say why these failures may stay, or leave the option out.")
    results = earlier_runs.runs(folders)
    files: dict[Path, _File] = {}
    lines = []
    for result in results:
        path = _file_of(config, result)
        if path not in files:
            files[path] = _File(path)
        lines.append(f"{wording.title(result)}: {_update(files[path], result, reason or _default_reason(result))}.")
        if any(stage.name == "bench" and stage.status == "failed" for stage in result.stages):
            lines.append("  Its bench stage failed too, which no entry can accept.")
        if unrun := sum(case.status == "not-run" for case in result.tests):
            lines.append(f"  {wording.plural(unrun, 'test')} did not run, so the next run may show more failures.")
    for file in files.values():
        file.save()
        lines.append(f"Wrote {file.path}. Check its reasons, and commit it.")
    return lines


def _file_of(config: Config, result: Result) -> Path:
    title = wording.title(result)
    if result.command != "run":
        raise UsageError(f"{title} comes from `fa-ci {result.command}`. Only a package's `fa-ci run` can be accepted.")
    has_failed_early = any(stage.name in SETUP_STAGES and stage.status == "failed" for stage in result.stages)
    if result.verdict == "error" or has_failed_early:
        raise UsageError(f"{title} cannot be accepted, because it did not finish its checks: {result.reason}")
    if path := config.package(result.package).known_failures:
        return path
    raise UsageError(
        f"{result.package} names no file for its known failures. Add this to fa-ci.yaml, and accept again:\n"
        f"packages:\n  {result.package}:\n    known_failures: known-failures.yaml"
    )


def _default_reason(result: Result) -> str:
    version = (result.environment.package_commit or "")[:12] or result.environment.package_version
    return f"It already failed {f'in {version}' if version else f'on {result.started[:10]}'}."


def _update(file: "_File", result: Result, reason: str) -> str:
    before = known.KnownFailures(file.entries, result)
    failures = known.failures(result)
    needed = {entry for failure in failures if (entry := before.accepting(failure))}
    added: dict[KnownFailure, None] = {}
    changed: set[KnownFailure] = set()
    for failure in failures:
        if before.accepting(failure):
            continue
        outdated = next((entry for entry in before.about(failure) if entry not in needed | changed), None)
        if outdated and outdated.platform:  # one for all platforms may still be right on the others
            changed.add(outdated)
            file.reword(outdated, known.entry_for(failure, result, reason).fails)
        else:
            added[known.entry_for(failure, result, reason)] = None
    passing = [entry for entry in before.now_passing() if entry.platform]
    file.remove(passing)
    file.add(list(added))
    return f"{len(added):,} added, {len(changed):,} changed, {len(needed):,} kept, {len(passing):,} removed as passing"


class _File:
    """The entries, and beside them the document as it was typed, so that comments survive."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries = known_failures.read(path)
        self._yaml = YAML()
        self._yaml.width = sys.maxsize
        self._yaml.preserve_quotes = True
        self._yaml.indent(sequence=4, offset=2)
        text = nodes.read_text(path, known_failures.MAX_BYTES) if path.exists() else ""
        self._document: Any = self._yaml.load(text) or self._yaml.load(f"{text}\n{_NEW_FILE}".lstrip())
        if not self._document.get("failures"):
            self._document["failures"] = []

    def add(self, entries: Sequence[KnownFailure]) -> None:
        self.entries += entries
        self._document["failures"].extend(entry.model_dump(exclude_defaults=True) for entry in entries)

    def reword(self, entry: KnownFailure, fails: str) -> None:
        at = self.entries.index(entry)
        self.entries[at] = entry.model_copy(update={"fails": fails})
        self._document["failures"][at]["fails"] = fails

    def remove(self, entries: Sequence[KnownFailure]) -> None:
        unwanted = set(entries)
        for at in reversed(range(len(self.entries))):
            if self.entries[at] in unwanted:
                del self.entries[at], self._document["failures"][at]

    def save(self) -> None:
        text = io.StringIO()
        self._yaml.dump(self._document, text)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        files.write(self.path.resolve(), text.getvalue())
