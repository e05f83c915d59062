"""Finds and loads the results of earlier runs."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fa_ci.analysis import triage
from fa_ci.analysis.merge import merge
from fa_ci.errors import UsageError
from fa_ci.records.result import Reach, Result
from fa_ci.store import result_folder


def files(paths: Sequence[Path]) -> list[Path]:
    """Return each `result.json` in or below `paths`, once."""
    found = []
    for path in paths:
        if path.is_file():
            found.append(path)
        for parent, folders, names in os.walk(path):
            if result_folder.RESULT in names:
                found.append(Path(parent, result_folder.RESULT))
            folders.sort()
    return list(dict.fromkeys(file.resolve() for file in found))


def runs(paths: Sequence[Path]) -> list[Result]:
    """Load the runs in or below `paths`, with the shards of each joined."""
    found = files(paths)
    if not found:
        raise UsageError(
            f"cannot read {paths[0] / result_folder.RESULT}, and there is none below. Name a folder that fa-ci wrote."
        )
    return merge([result_folder.load(file) for file in found])


def durations(result: Result, earlier: Sequence[Result]) -> dict[str, dict[str, float]]:
    """Return seconds by suite and test. Those of another platform are a better guess than none."""
    source = triage.counterpart(result, earlier) or next(
        (run for run in earlier if run.package == result.package), None
    )
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for each in source.reach if source else ():  # it also has the tests that only runs before that one had time for
        found[each.suite].update(each.seconds)
    for case in source.tests if source else ():
        if case.status != "not-run":
            found[case.suite][case.id] = case.seconds
    return found


def reach(result: Result, earlier: Sequence[Result]) -> list[Reach]:
    """Return what tests were seen to reach. On another platform they may reach more, so that only guides the order."""
    if source := triage.counterpart(result, earlier):
        return source.reach
    other = next((run for run in earlier if run.package == result.package and run.reach), None)
    return [replace(each, has_passed=False, is_current=False) for each in other.reach] if other else []
