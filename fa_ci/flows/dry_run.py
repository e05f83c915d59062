"""`fa-ci run --dry-run`: what a run would do, in words. Nothing is built, downloaded or written."""

from fa_ci.config.model import Config
from fa_ci.planning.job import Job
from fa_ci.records.result import STAGES
from fa_ci.reports import wording
from fa_ci.runs.opening import blank_result, redactor
from fa_ci.runs.placement import place
from fa_ci.stages import bench, compilation, image, install, test, verify

_STAGES = (image, install, verify, compilation, test, bench)
_DESCRIPTIONS = {name: stage.describe for name, stage in zip(STAGES, _STAGES, strict=True)}


def describe(config: Config, job: Job) -> str:
    job.package.check_adapter()
    placement = place(config, job)
    subject = wording.subject(blank_result(job, placement))
    lines = [f"fa-ci: {subject}"]
    for name in job.stages:
        first, *rest = list(_DESCRIPTIONS[name](job, placement)) or ["skipped: the package has nothing for it"]
        lines.append(f"  {name:<8} {first}")
        lines += [f"  {'':<8} {step}" for step in rest]
    lines.append(f"DRY RUN: {subject}: nothing was run")
    return redactor(job)("\n".join(lines))
