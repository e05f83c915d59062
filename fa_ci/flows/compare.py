"""`fa-ci compare`: compares stored runs, from two folders of one run each, or of several runs each."""

from pathlib import Path

from fa_ci.analysis.compare import Comparison, compare
from fa_ci.errors import UsageError
from fa_ci.records.result import Result
from fa_ci.reports import wording
from fa_ci.store import earlier_runs, result_folder


def compare_folders(base: Path, head: Path, min_effect: float | None) -> list[Comparison]:
    before, after = _load(base), _load(head)
    if len(before) == len(after) == 1:
        return [compare(before.popitem()[1], after.popitem()[1], min_effect)]
    if missing := sorted(before.keys() ^ after.keys()):
        raise UsageError(f"only one of {base} and {head} holds a run of {', '.join(missing)}. Compare like with like.")
    return [compare(before[name], after[name], min_effect) for name in after]


def _load(path: Path) -> dict[str, Result]:
    results: dict[str, Result] = {}
    files = earlier_runs.files([path])
    for result in (
        [result_folder.load(files[0])] if len(files) == 1 else earlier_runs.runs([path])
    ):  # one shard compares as it is
        name = wording.title(result)
        if results.setdefault(name, result) is not result:
            raise UsageError(f"{path} holds several runs of {name}. Name the folder of one of them.")
    return results
