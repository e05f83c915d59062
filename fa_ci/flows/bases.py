"""The revision on which a partial run tries its failures, to tell an old fault from a new one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fa_ci.config.known_failures import Base
from fa_ci.config.model import Config
from fa_ci.errors import FaCiError
from fa_ci.planning.job import Job
from fa_ci.runs.context import InstalledRun, OnTheBase
from fa_ci.runs.opening import blank_result, open_run
from fa_ci.runs.placement import place
from fa_ci.sources import changes
from fa_ci.stages import image, install


def choose(config: Config, run: InstalledRun, accepted: Sequence[Base]) -> OnTheBase | None:
    """Take the base of `--changed`, or else the revision at which a partial run like this one was accepted."""
    job, result = run.job, run.result
    if job.request.strict or job.package.wheel:  # wheels can take hours to build
        return None
    if job.base:
        return _of(config, job.base, run, is_of_the_change=True)
    if result.changed_since:
        # The base would run under the new configuration, and so seem to have the faults that come from that.
        file, source = job.request.config_file or Path("fa-ci.yaml"), job.package.source.local
        if source and changes.has_edited(source, result.changed_since, file):
            return None
        return _of(config, job.at_revision(result.changed_since, "--changed"), run, is_of_the_change=True)
    own = next((each for each in accepted if each == Base.of(result, each.revision)), None)
    return (
        _of(config, job.at_revision(own.revision, "bases"), run, is_of_the_change=False) if own and job.budget else None
    )


def _of(config: Config, job: Job, run: InstalledRun, *, is_of_the_change: bool) -> OnTheBase:
    installed: list[InstalledRun | None] = []

    def install_once(current: InstalledRun) -> InstalledRun | None:
        if not installed:
            try:
                installed.append(install_beside(config, job, current))
            except FaCiError as error:
                run.result.leave_out("base-unusable", base=job.package.source, why=error)
                installed.append(None)
        base = installed[0]
        return base and replace(base, log=current.log, placement=replace(base.placement, gpus=current.placement.gpus))

    return OnTheBase(install_once, is_of_the_change)


def install_beside(config: Config, job: Job, run: InstalledRun) -> InstalledRun:
    """Install another revision or Triton, for the GPUs that `run` has taken."""
    placement = replace(place(config, job), gpus=run.placement.gpus)
    other = run.resources.enter_context(open_run(job, placement, blank_result(job, placement), run.progress))
    prepared, _ = image.run(replace(other, log=run.log))
    return install.with_a_layer_of_its_own(install.run(prepared)[0])
