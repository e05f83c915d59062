"""What the stages of a run do so that its tests can find the faults of Triton's compiler."""

import time
from dataclasses import replace
from pathlib import Path

from fa_ci.runs import compiled_code
from fa_ci.runs.context import PreparedRun, VerifiedRun
from fa_ci.runs.launcher import Launcher
from fa_ci.stages import requiring

_SECONDS_TO_TRY_OTHER_RELEASES = 60


def prepare(run: PreparedRun) -> PreparedRun:
    ready = compiled_code.add_to(
        requiring.additions_for(run),
        run.result,
        run.placement.emulated,
        run.job.request.execute,
        sanitizes=run.job.package.sanitize,
    )
    return replace(run, platform_env=ready)


def follow_up(run: VerifiedRun) -> None:
    """A run that names its Triton is a part of `upgrade` or `bisect`, or of the user's own search for a release."""

    def launcher_with(triton: Path) -> Launcher:
        env = replace(run.installed.env, folders=(*run.installed.env.folders, triton))
        session = replace(run, installed=replace(run.installed, env=env), launchers={}).launcher.session
        return replace(run.launcher, session=session, import_from=[triton])

    compiled_code.keep_scripts(run, run.launcher)
    emulation, ends_at = run.emulation_of_tests, run.guide.budget.stage_ends_at
    has_time = ends_at is None or ends_at - time.time() > _SECONDS_TO_TRY_OTHER_RELEASES
    if emulation and emulation.compiled_code != "unused" and has_time and not run.job.request.triton:
        compiled_code.try_other_releases(run, requiring.additions_for(run), emulation, launcher_with)
