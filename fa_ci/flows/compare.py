"""Compares stored runs: two folders of one run each, or of several runs each."""

from pathlib import Path

from fa_ci.analysis.compare import Comparison, compare
from fa_ci.errors import UsageError
from fa_ci.records.result import Result
from fa_ci.reports import folder


def compare_folders(base: Path, head: Path) -> list[Comparison]:
    before, after = _load(base), _load(head)
    if len(before) == len(after) == 1:
        return [compare(*before.values(), *after.values())]
    if missing := sorted(before.keys() ^ after.keys()):
        raise UsageError(f"only one of {base} and {head} holds a run of {', '.join(missing)}. Compare like with like.")
    return [compare(before[name], after[name]) for name in after]


def _load(path: Path) -> dict[str, Result]:
    is_one = path.is_file() or (path / folder.RESULT).exists()
    results: dict[str, Result] = {}
    for file in [path] if is_one else sorted(path.glob(f"*/{folder.RESULT}")) or [path]:
        result = folder.load(file)
        name = f"{result.package} on {result.platform}"
        if results.setdefault(name, result) is not result:
            raise UsageError(f"{path} holds several runs of {name}. Name the folder of one of them.")
    return results
