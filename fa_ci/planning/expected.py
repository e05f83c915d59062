"""Holds the results that arrived against the jobs that were planned."""

from collections.abc import Sequence
from dataclasses import replace

from fa_ci.planning.plan_file import Plan, PlannedJob
from fa_ci.records.result import FORMAT, Result
from fa_ci.records.shards import Shard


def with_missing(plan: Plan, results: Sequence[Result]) -> list[Result]:
    """Return `results`, with their shards joined, in the plan's order and with a failed one for each job that left
    none.
    """
    unplanned, ordered = list(results), []
    for job in (job for job in plan.jobs if Shard.parse(job.shard).index == 1):
        found = next((result for result in unplanned if _is_of(result, job)), None)
        unplanned = [result for result in unplanned if result is not found]
        ordered.append(found or _missing(job))
    return ordered + unplanned


def _is_of(result: Result, job: PlannedJob) -> bool:
    """Say whether the result is that of the job. An emulated run never stands in for one that was to have a GPU."""
    same = all(getattr(result, key) == getattr(job, key) for key in ("package", "platform", "variant", "tier"))
    return same and result.command == "run" and (job.device != "gpu" or result.device == "gpu")


def _missing(job: PlannedJob) -> Result:
    return Result(
        format=FORMAT,
        verdict="failed",
        platform=job.platform,
        package=job.package,
        engine="",
        device="gpu" if job.device == "gpu" else "emulated",
        reason=f"no result arrived. The job never ran on {', '.join(job.labels)}, or was cut off",
        tier=job.tier,
        variant=job.variant,
        flags=dict(text.partition("=")[::2] for text in job.flags),
        repeat=replace(job.request(None), shard=None).command(),
    )
