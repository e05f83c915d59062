"""`fa-ci run`, the main job: a package through the stages, on one platform."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from fa_ci.analysis import triage
from fa_ci.analysis.known import KnownFailures
from fa_ci.config import known_failures
from fa_ci.config.known_failures import Base, KnownFailure
from fa_ci.config.model import Config
from fa_ci.errors import InfrastructureError, PackageError, UsageError, describe
from fa_ci.execution.log import Log
from fa_ci.flows import bases
from fa_ci.planning.job import Job
from fa_ci.records.history import FILE as HISTORY
from fa_ci.records.result import IN_TURNS, STAGES, Reach, Result
from fa_ci.reports.progress import Progress
from fa_ci.runs import readiness
from fa_ci.runs.budget import Budget
from fa_ci.runs.context import InstalledRun, PreparedRun, Run, VerifiedRun
from fa_ci.runs.guide import Guide
from fa_ci.runs.opening import blank_result, open_run, redactor
from fa_ci.runs.pipeline import Pipeline
from fa_ci.runs.placement import Placement, place
from fa_ci.runs.recording import Recording, results_folder
from fa_ci.stages import checking, image, install, verify
from fa_ci.store import earlier_runs, history, reach_cache
from fa_ci.store.cache import Cache


def execute(config: Config, job: Job, out: Path | None, progress: Progress) -> Recording:
    placement, obstacle = _try_to_place(config, job)
    readiness.require_a_loadable_triton(job, placement.gpus if placement else ())
    cache = Cache()
    result = blank_result(job, placement)
    earlier = _read_earlier(job, result)
    folder = results_folder(out, cache, result)
    recording = Recording(result, job.stages, folder, progress, redactor(job), job.package.timeouts, job.seconds)
    with recording.to_the_end(STAGES):
        if placement is None:
            recording.stage("image", partial(_raise, obstacle))
            return recording
        with open_run(job, placement, result, progress) as run:
            turn = readiness.Turn(run)
            steps = (
                Pipeline(recording, _informed(run, earlier, config))
                .set_up("image", _check_and_prepare)
                .set_up("install", install.run)
                .set_up("verify", partial(_verify, config, turn, earlier))
            )
            for name, stage in checking.stages(job, placement, turn):
                steps = steps.check(name, stage)
            result.now_passing = [entry.name for entry in steps.state.known.now_passing()] if steps.state else []
        reach_cache.save(cache, result, job.package.source)
        _add_to_history(result, job.request.history or cache.root / HISTORY)
    return recording


def _try_to_place(config: Config, job: Job) -> tuple[Placement | None, InfrastructureError | None]:
    """Return the placement, or what prevents one.

    A missing engine or GPU does not end the run at once, because it is to leave a result that says so.
    """
    try:
        return place(config, job), None
    except InfrastructureError as error:
        return None, error


def _raise(error: InfrastructureError | None, log: Log) -> NoReturn:
    assert error
    raise error


@dataclass(frozen=True, kw_only=True)
class _Earlier:
    """What earlier runs have left for this one."""

    baseline: Result | None
    durations: dict[str, dict[str, float]]
    reach: list[Reach]
    known_failures: list[KnownFailure]
    bases: list[Base]


def _read_earlier(job: Job, result: Result) -> _Earlier:
    """Read every file that the run will need, so that an invalid one is rejected before the work starts."""
    request = job.request
    baselines = earlier_runs.runs([request.baseline]) if request.baseline else []
    if request.durations:
        timed = earlier_runs.runs([request.durations])
    else:  # if each shard went by a part of the baseline, each would compute another split
        timed = [each for each in baselines if not each.missing_shards]
    job.package.check_adapter()
    if request.history:
        history.load(request.history)
    return _Earlier(
        baseline=triage.counterpart(result, baselines),
        durations=earlier_runs.durations(result, timed),
        reach=earlier_runs.reach(result, timed) or reach_cache.load(Cache(), result, job.package.source),
        known_failures=known_failures.read(job.package.known_failures),
        bases=known_failures.read_bases(job.package.known_failures),
    )


def _informed(run: Run, earlier: _Earlier, config: Config) -> Run:
    job = run.job
    if job.request.baseline and not earlier.baseline:
        run.result.leave_out("no-baseline")
    return replace(
        run,
        baseline=earlier.baseline,
        durations=earlier.durations,
        known=KnownFailures(earlier.known_failures, run.result),
        set_up_against=partial(_set_up_against, config, job.against) if job.against else None,
    )


def _check_and_prepare(run: Run) -> tuple[PreparedRun, str]:
    readiness.check(run)
    return image.run(run)


def _verify(config: Config, turn: readiness.Turn, earlier: _Earlier, run: InstalledRun) -> tuple[VerifiedRun, str]:
    """A GPU is taken only now, so that none idles through a build."""
    verified, summary = verify.run(turn.take(install.with_a_layer_of_its_own(run)))
    job, installed = run.job, run.installed
    guide = Guide(
        root=installed.copy,
        files=installed.files,
        module=job.package.module,
        budget=Budget(job.budget.seconds if job.budget else None),
        changes=installed.changes,
        leaves_out_the_rest=job.request.changed is not None and not job.package.replaces_torch,
        earlier=earlier.reach,
    )
    return replace(verified, guide=guide, base=bases.choose(config, verified, earlier.bases)), summary


def _set_up_against(config: Config, job: Job, run: VerifiedRun) -> VerifiedRun:
    """Set up the other side of a comparison of speed."""
    try:
        verified, _ = verify.run(bases.install_beside(config, job, run))
    except PackageError as error:
        raise InfrastructureError(f"the base, {job.package.source}, cannot be timed: {error}") from None
    found = verified.result.environment
    if job.package.source == run.job.package.source:
        name = f"Triton {found.triton}"
    else:
        name = (found.package_commit or "")[:12] or found.package_version or str(job.package.source)
    run.result.compared_with = f"{name}, {IN_TURNS}"
    return verified


def _add_to_history(result: Result, file: Path) -> None:
    try:
        history.add([result], file)
    except (UsageError, OSError) as error:
        result.leave_out("no-history", why=describe(error))
