"""`fa-ci accept`: brings a package's file of known failures up to date with finished runs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fa_ci.analysis import accepting
from fa_ci.config import known_failures
from fa_ci.config.known_failures import Base
from fa_ci.config.model import Config
from fa_ci.errors import UsageError
from fa_ci.records.result import NEVER_HAD_A_TURN, SETUP_STAGES, Result
from fa_ci.reports import phrases, wording
from fa_ci.store import earlier_runs, known_failures_file


def accept(config: Config, folders: Sequence[Path], reason: str | None) -> list[str]:
    """Write the files, and say what changed. If any run cannot be accepted, nothing is written."""
    if reason is not None and not reason.strip():
        raise UsageError("--reason is empty. Say why these failures may stay, or leave the option out.")
    results_by_file = defaultdict(list)
    for result in earlier_runs.runs(folders):
        results_by_file[_file_of(config, result)].append(result)
    changes_by_file = {
        path: accepting.changes(known_failures.read(path), results, lambda result: reason or _default_reason(result))
        for path, results in results_by_file.items()
    }
    lines = []
    for path, changes in changes_by_file.items():
        bases = [each for result in results_by_file[path] if (each := _base_of(config, result))]
        known_failures_file.write(path, changes, bases)
        for result in results_by_file[path]:
            lines += [f"Read {wording.title(result)}.", *_what_will_still_block(result)]
        lines.append(
            f"{len(changes.added):,} added, {len(changes.changed):,} changed, {len(changes.kept):,} kept, "
            f"{len(changes.removed):,} removed as passing."
        )
        for revision in dict.fromkeys(each.revision[:12] for each in bases):
            lines.append(
                f"The run was partial, so a failure that {revision} has too will be excused when a later run meets it."
            )
        lines.append(f"Wrote {path}. Check its reasons, and commit it.")
    return lines


def _base_of(config: Config, result: Result) -> Base | None:
    """Exploring under a budget, too, meets other faults from run to run."""
    is_unfinished = any(each.why in NEVER_HAD_A_TURN for each in result.cuts) or any(
        each.left or each.functions_left for each in result.explorations
    )
    if result.command != "run" or not is_unfinished or result.other_triton:
        return None
    release = (config.package(result.package).source.pypi or "").partition("==")[2]
    revision = result.environment.package_commit or (None if result.environment.source_digest else release)
    return Base.of(result, revision) if revision else None


def _what_will_still_block(result: Result) -> list[str]:
    lines = []
    if any(stage.name == "bench" and stage.status == "failed" for stage in result.stages):
        lines.append("  Its bench stage failed too, which no entry can accept.")
    if unrun := sum(case.status == "not-run" for case in result.tests):
        lines.append(f"  {phrases.plural(unrun, 'test')} did not run, so the next run may show more failures.")
    elif result.tests and not any(case.status == "passed" or case.has_failed_a_check for case in result.tests):
        lines.append("  None of its tests checked a value. A run stays red until one does.")
    return lines


def _file_of(config: Config, result: Result) -> Path:
    title = wording.title(result)
    if result.command not in ("run", "explore"):
        raise UsageError(f"{title} comes from `fa-ci {result.command}`. Only `run` and `explore` can be accepted.")
    has_failed_early = any(stage.name in SETUP_STAGES and stage.status == "failed" for stage in result.stages)
    if result.verdict == "error" or has_failed_early:
        raise UsageError(f"{title} cannot be accepted, because it did not finish its checks: {result.reason}")
    if result.command == "explore":
        return config.known_failures_of_exploring()
    if path := config.package(result.package).known_failures:
        return path
    raise UsageError(
        f"{result.package} names no file for its known failures. Add this to fa-ci.yaml, and accept again:\n"
        f"packages:\n  {result.package}:\n    known_failures: known-failures.yaml"
    )


def _default_reason(result: Result) -> str:
    version = (result.environment.package_commit or "")[:12] or result.environment.package_version
    return f"It already failed {f'in {version}' if version else f'on {result.started[:10]}'}."
