"""Starts a job's run: its empty result, its scratch folder, and what masks its secrets."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from fa_ci import engine_table
from fa_ci.analysis.known import KnownFailures
from fa_ci.environments import pip_settings
from fa_ci.execution.log import Log
from fa_ci.planning.job import Job
from fa_ci.records.result import FORMAT, Device, Result
from fa_ci.records.secrets import Redactor
from fa_ci.reports.progress import Progress
from fa_ci.runs.context import Run
from fa_ci.runs.placement import Placement


def blank_result(job: Job, placement: Placement | None) -> Result:
    """Make the result that a run starts with.

    With no placement, it names the engine and the device that were asked for and could not be had.
    """
    request = job.request
    engine = engine_table.DEFAULT_WITHOUT_IMAGES if request.engine == engine_table.AUTO else request.engine
    return Result(
        format=FORMAT,
        verdict="error",
        platform=job.platform_name,
        package=job.package_name,
        engine=placement.engine.name if placement else engine,
        device=placement.device if placement else _device_asked_for(job),
        archs=[target.arch for target in (placement or job).targets],
        tier=request.tier,
        variant=job.variant,
        other_triton=str(job.platform.triton) if request.triton else "",
        flags=job.flags,
        shard=str(job.shard) if job.shard.count > 1 else "",
        repeat=request.command(),
        budget=job.budget or "",
        omissions=list(job.omissions),
        settings_digest=job.settings_digest,
    )


def _device_asked_for(job: Job) -> Device:
    if job.request.device == "gpu":
        return "gpu"
    return "cpu" if job.platform.vendor == "cpu" else "emulated"


def redactor(job: Job) -> Redactor:
    return Redactor(pip_settings.read(), job.platform.env, job.package.env)


@contextmanager
def open_run(job: Job, placement: Placement, result: Result, progress: Progress) -> Iterator[Run]:
    """Open a run. Its log is kept in memory only, until a stage is given one of its own."""
    purpose = placement.engine.purpose
    purpose.cache.sweep()
    with purpose.cache.scratch() as scratch, ExitStack() as resources:
        yield Run(
            job=job,
            placement=placement,
            cache=purpose.cache,
            worker=purpose.worker,
            scratch=scratch,
            result=result,
            progress=progress,
            resources=resources,
            log=Log(None, redactor(job), progress.echo),
            known=KnownFailures((), result),
        )
