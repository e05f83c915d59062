"""`fa-ci job`: carries out one job of a plan."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fa_ci.config.model import Config
from fa_ci.errors import InfrastructureError
from fa_ci.flows import build as build_flow
from fa_ci.flows.run import execute
from fa_ci.planning import builds, plan_file
from fa_ci.planning import job as jobs
from fa_ci.planning.plan_file import Plan, PlannedBuild, PlannedJob
from fa_ci.records.result import Omission
from fa_ci.reports.progress import Progress
from fa_ci.runs.recording import Recording
from fa_ci.sources import changes
from fa_ci.store import files, kernel_folders

_SPARE_MINUTES = 10  # for what a runner does before and after fa-ci


def build(config: Config, planned: PlannedBuild, out: Path, progress: Progress) -> str:
    """Leave the image's name by digest in a file, which the jobs expect beside the plan."""
    platform = jobs.pinned(config.platform(planned.platform), planned.triton)
    name = build_flow.build(planned.platform, platform, planned.registry, progress, planned.engine)
    out.mkdir(parents=True, exist_ok=True)
    files.write(out / f"{planned.id}.txt", f"{name}\n")
    return name


def build_wheels(
    config: Config, plan: Plan, planned: PlannedBuild, image: str | None, out: Path, progress: Progress
) -> Recording:
    job = next(each for each in plan.jobs if each.id == planned.wheels_for)
    request = job.request(plan.config_path)
    request = replace(request, image=image, engine=planned.engine, archs=planned.archs or request.archs, changed=None)
    return build_flow.wheels(config, request, out / planned.id, progress)


def build_kernels(
    config: Config, plan: Plan, planned: PlannedBuild, image: str | None, out: Path, progress: Progress
) -> Iterator[Recording]:
    for job in (each for each in plan.jobs if each.id in planned.kernels_for):
        wheels = out / planned.id if planned.wheels_for else None
        request = replace(
            job.request(plan.config_path), image=image, engine=planned.engine, wheels=wheels, changed=None
        )
        yield build_flow.kernels(config, request, out / builds.kernels_folder(job.id), progress)


def run(config: Config, plan: Plan, planned: PlannedJob, home: Path, out: Path | None, progress: Progress) -> Recording:
    """Run a job with the image and the baseline of its plan. `home` is the plan's folder."""
    request = planned.request(plan.config_path)
    if (home / plan_file.BASELINE).is_dir():
        request = replace(request, baseline=home / plan_file.BASELINE, baseline_excuses=plan.baseline_is_base)
    if planned.build and planned.registry:
        file = home / f"{planned.build}.txt"
        if not file.exists():
            raise InfrastructureError(f"the image of {planned.platform} was not built. See the log of its build job.")
        request = replace(request, image=file.read_text().strip())
    if planned.build and planned.prebuilt:
        if not (home / planned.build).is_dir():
            raise InfrastructureError(
                f"the wheels of {planned.package} were not built. See the log of their build job."
            )
        request = replace(request, wheels=home / planned.build)
    omissions, seconds = [], 60 * (planned.timeout_minutes - min(planned.timeout_minutes * 0.15, _SPARE_MINUTES))
    if planned.kernels_from and (home / planned.kernels_from / kernel_folders.NAME).is_dir():
        request = replace(request, kernels=home / planned.kernels_from)
    elif planned.kernels_from:
        omissions.append(Omission("not-compiled-ahead"))
    source = jobs.resolve(config, replace(request, changed=None)).package.source.local
    if request.changed and not (source and changes.commit_of(source, request.changed)):
        omissions.append(Omission("base-unknown", {"base": request.changed[:12]}))
        request = replace(request, changed=None)
    return execute(
        config, replace(jobs.resolve(config, request), omissions=tuple(omissions), seconds=seconds), out, progress
    )


def is_empty_shard(recording: Recording) -> bool:
    """Say whether a shard failed only for having had nothing to do.

    Whether the whole run checked anything is for the merge to say.
    """
    result = recording.result
    return bool(result.shard) and result.verdict == "failed" and all(each.status != "failed" for each in result.stages)
