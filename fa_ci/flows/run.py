"""The main job: a package through the stages, on one platform."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from fa_ci.analysis import triage
from fa_ci.config import known_failures
from fa_ci.config.model import Config
from fa_ci.engines import pip_settings, worker_source
from fa_ci.engines.cache import Cache
from fa_ci.engines.log import Log, Redactor
from fa_ci.errors import FaCiError, InfrastructureError, Interrupted, PackageError, UsageError, describe
from fa_ci.flows import history, stored
from fa_ci.flows.placement import place
from fa_ci.flows.recording import Recording, results_folder
from fa_ci.planning.job import Job
from fa_ci.records.history import FILE as HISTORY
from fa_ci.records.result import FORMAT, SETUP_STAGES, STAGES, Device, Result, StageName
from fa_ci.reports.progress import Progress
from fa_ci.stages import bench, compilation, image, install, readiness, test, verify
from fa_ci.stages.context import Placement, Run

WORK: dict[StageName, Callable[[Run], str]] = {
    "image": image.run,
    "install": install.run,
    "verify": verify.run,
    "compile": compilation.run,
    "test": test.run,
    "bench": bench.run,
}


def execute(config: Config, job: Job, out: Path | None, progress: Progress) -> Recording:
    cache = Cache()
    worker = worker_source.stage(cache)
    try:
        placement: Placement | InfrastructureError = place(config, job, cache, worker)
    except InfrastructureError as error:
        placement = error
    result = blank_result(job, placement if isinstance(placement, Placement) else None)
    request = job.request
    bases = stored.runs([request.baseline]) if request.baseline else []
    whole = [base for base in bases if not base.missing_shards]  # a shard's own base would give each another split
    durations = stored.durations(result, stored.runs([request.durations]) if request.durations else whole)
    if request.history:
        history.load(request.history)  # a file that is none is refused before the work
    accepted = known_failures.read(job.package.known_failures)
    recording = Recording(result, results_folder(out, cache, result), progress, redactor(job), job.package.timeouts)
    progress.heading(result)
    try:
        if isinstance(placement, Placement):
            with open_run(job, placement, cache, worker, result, progress) as run:
                run.baseline, run.durations = triage.counterpart(result, bases), durations
                run.known_failures = accepted
                if bases and not run.baseline:
                    run.leave_out("The baseline holds no run like this one, so every failure counts as new.")
                run.rival = partial(_install_rival, config, run, job.rival) if job.rival else None
                _run_stages(run, recording)
                if not recording.is_stopped and not recording.is_late:
                    result.now_passing = [entry.name for entry in run.known.now_passing()]
            _add_to_history(result, request.history, cache)
        else:
            recording.stage("image", partial(_raise, placement))
    except Interrupted as interrupt:
        recording.stop(interrupt)
    except (FaCiError, OSError) as error:
        recording.stop(describe(error))
    for name in STAGES[len(result.stages) :]:
        recording.skip(name, "the run had stopped")
    recording.finish(job.stages)
    return recording


@contextmanager
def open_run(
    job: Job, placement: Placement, cache: Cache, worker: Path, result: Result, progress: Progress
) -> Iterator[Run]:
    cache.sweep()
    with cache.scratch() as scratch, ExitStack() as resources:
        yield Run(job, placement, cache, worker, scratch, result, progress, resources)


def redactor(job: Job) -> Redactor:
    return Redactor(pip_settings.read(), job.platform.env, job.package.env)


def work(run: Run, name: StageName, log: Log) -> str:
    run.log = log
    return WORK[name](run)


def _ready_work(run: Run, name: StageName, log: Log) -> str:
    run.log = log
    if name == "image":
        readiness.check(run)
    elif name == "verify":
        readiness.take_gpus(run)
    return work(run, name, log)


def _run_stages(run: Run, recording: Recording) -> None:
    blocked = ""
    for name in STAGES:
        if blocked or name not in run.job.stages:
            recording.skip(name, blocked or "not asked for")
            continue
        stage = recording.stage(name, partial(_ready_work, run, name))
        if recording.is_stopped or recording.is_late or (stage.status == "failed" and name in SETUP_STAGES):
            blocked = f"{name} did not pass"


def _install_rival(config: Config, run: Run, job: Job, log: Log) -> Run:
    placement = replace(place(config, job, run.cache, run.worker), gpus=run.placement.gpus)
    result = blank_result(job, placement)
    rival = run.resources.enter_context(open_run(job, placement, run.cache, run.worker, result, run.progress))
    try:
        for name in SETUP_STAGES:
            work(rival, name, log)
    except PackageError as error:
        raise InfrastructureError(f"the base, {job.package.source}, cannot be timed: {error}") from None
    found = result.environment
    same_source = job.package.source == run.job.package.source
    version = (found.package_commit or "")[:12] or found.package_version or str(job.package.source)
    run.result.compared_with = f"{f'Triton {found.triton}' if same_source else version}, timed in turns"
    return rival


def _add_to_history(result: Result, file: Path | None, cache: Cache) -> None:
    try:
        history.add([result], file or cache.root / HISTORY)
    except (UsageError, OSError) as error:
        result.left_out.append(f"This run is not in the history: {describe(error)}")


def _raise(error: InfrastructureError, log: Log) -> str:
    raise error


def blank_result(job: Job, placement: Placement | None) -> Result:
    """With no placement, it names the engine and device that were asked for and could not be had."""
    request = job.request
    asked: Device = "gpu" if request.device == "gpu" else "cpu" if job.platform.vendor == "cpu" else "emulated"
    return Result(
        FORMAT,
        "error",
        job.platform_name,
        job.package_name,
        engine=placement.engine.name if placement else "docker" if request.engine == "docker" else "host",
        device=placement.device if placement else asked,
        archs=[target.arch for target in (placement or job).targets],
        tier=request.tier,
        variant=job.variant,
        flags=job.flags,
        shard=str(job.shard) * (job.shard.count > 1),
        repeat=request.command(),
    )
