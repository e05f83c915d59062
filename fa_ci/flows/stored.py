"""Finds and loads the results of earlier runs."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fa_ci.analysis import triage
from fa_ci.analysis.merge import merge
from fa_ci.errors import UsageError
from fa_ci.records.result import Result
from fa_ci.reports import folder


def files(paths: Sequence[Path]) -> list[Path]:
    """Each `result.json` in or below `paths`, once. What lies below a run's own folder belongs to that run."""
    found = []
    for path in paths:
        found += [path] * path.is_file()
        for parent, folders, names in os.walk(path):
            found += [Path(parent, folder.RESULT)] * (folder.RESULT in names)
            folders[:] = [] if folder.RESULT in names else sorted(folders)
    return list(dict.fromkeys(file.resolve() for file in found))


def runs(paths: Sequence[Path]) -> list[Result]:
    """With the shards of each joined."""
    found = files(paths)
    if not found:
        raise UsageError(
            f"cannot read {paths[0] / folder.RESULT}, and there is none below. Name a folder that fa-ci wrote."
        )
    return merge([folder.load(file) for file in found])


def durations(result: Result, earlier: Sequence[Result]) -> dict[str, dict[str, float]]:
    """Seconds by suite and test. Those of another platform are a better guess than none."""
    source = triage.counterpart(result, earlier) or next(
        (run for run in earlier if run.package == result.package), None
    )
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for case in source.tests if source else ():
        if case.status != "not-run":
            found[case.suite][case.id] = case.seconds
    return found
