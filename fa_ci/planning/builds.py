"""Plans what is built before a plan's jobs: each image once, and each package's wheels once."""

import math
from dataclasses import replace

from fa_ci import engine_table
from fa_ci.config.routing import MAX_MINUTES, RunnerRule
from fa_ci.planning.job import Job
from fa_ci.planning.names import name_of, slug
from fa_ci.planning.plan_file import Plan, PlannedBuild

_SPARE_MINUTES = 30  # for the checkout and the upload


def add(
    plan: Plan, job: Job, builder: RunnerRule, registry: str | None, job_id: str, *, submodules: bool
) -> PlannedBuild:
    """Return the job's build, which can be that of an earlier job. With no registry it makes only wheels."""
    for position, build in enumerate(plan.builds):
        if _serves(build, job, plan, registry):
            if build.wheels_for:
                archs = tuple(dict.fromkeys([*build.archs, *(target.arch for target in job.targets)]))
                plan.builds[position] = replace(build, archs=archs, name=_name(job, archs))
            return plan.builds[position]
    archs = tuple(target.arch for target in job.targets) if job.package.wheel else ()
    timeouts = job.package.timeouts
    seconds = timeouts.image + (timeouts.install if job.package.wheel else 0)
    build = PlannedBuild(
        id=slug(f"build-{len(plan.builds) + 1}-{_name(job, ())}"),
        name=_name(job, archs),
        labels=list(builder.labels),
        platform=job.platform_name,
        triton=job.request.triton,
        registry=(registry or "").lower(),  # registries take only lower case, and an owner's name need not be
        autoscaled=builder.autoscaled,
        engine=engine_table.for_building(builder.engine) if registry else engine_table.STARTED_BY_THE_WORKFLOW,
        timeout_minutes=min(math.ceil(seconds / 60) + _SPARE_MINUTES, MAX_MINUTES),
        image=job.platform.image,
    )
    if job.package.wheel:
        build = replace(build, wheels_for=job_id, ref=job.request.ref, submodules=submodules, archs=archs)
    plan.builds.append(build)
    return build


def add_kernels(
    plan: Plan, job: Job, build: PlannedBuild | None, builder: RunnerRule, engine: str, job_id: str, *, submodules: bool
) -> str:
    """Have a job's kernels compiled before it, by the build of its image if it has one. Return the folder's name.

    Triton loads only what the very same Triton has compiled, so the build uses the job's own engine.
    """
    if build is None:
        name = f"kernels of {name_of(job)}"
        build = PlannedBuild(
            id=slug(f"build-{len(plan.builds) + 1}-{name}"),
            name=name,
            labels=list(builder.labels),
            platform=job.platform_name,
            triton=job.request.triton,
            registry="",
            autoscaled=builder.autoscaled,
            ref=job.request.ref,
            engine=engine_table.for_building(builder.engine) if engine == engine_table.AUTO else engine,
            image=job.platform.image,
        )
        plan.builds.append(build)
    position = plan.builds.index(build)
    plan.builds[position] = replace(
        build, kernels_for=(*build.kernels_for, job_id), submodules=build.submodules or submodules
    )
    return kernels_folder(job_id)


def kernels_folder(job_id: str) -> str:
    return f"kernels-{job_id}"


def _serves(build: PlannedBuild, job: Job, plan: Plan, registry: str | None) -> bool:
    """One set of wheels serves the jobs that differ only in their architectures or in what they run."""
    request = job.request
    if (build.platform, build.triton, build.registry) != (job.platform_name, request.triton, (registry or "").lower()):
        return False
    first = next((each for each in plan.jobs if each.id == build.wheels_for), None)
    if first is None or not job.package.wheel:
        return first is None and not job.package.wheel
    return (first.package, first.flags, first.ref) == (job.package_name, request.flags, request.ref)


def _name(job: Job, archs: tuple[str, ...]) -> str:
    if not job.package.wheel:
        return f"image of {' with Triton '.join(filter(None, [job.platform_name, job.request.triton]))}"
    any_job = replace(job, request=replace(job.request, archs=(), stages=(), grids=()))
    return f"wheels of {name_of(any_job)}" + (f" for {', '.join(archs)}" if archs else "")
