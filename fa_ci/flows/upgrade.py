"""`fa-ci upgrade`: runs a job on the platform's Triton and on another, and compares the two."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from fa_ci.analysis.compare import Comparison, compare
from fa_ci.config.model import Config
from fa_ci.config.platforms import TRITON_REPOSITORY
from fa_ci.errors import UsageError
from fa_ci.flows.run import execute
from fa_ci.machine import gpus
from fa_ci.planning.job import Job, resolve
from fa_ci.reports.progress import Progress
from fa_ci.runs import readiness
from fa_ci.runs.recording import Recording


@dataclass(frozen=True)
class Upgrade:
    runs: list[Recording]
    comparison: Comparison | None  # None: one of the runs was stopped


def upgrade(config: Config, new: Job, out: Path | None, progress: Progress) -> Upgrade:
    current = resolve(config, replace(new.request, triton=None))
    if current.platform.triton == new.platform.triton:
        raise UsageError(f"{new.platform_name} is pinned to {new.platform.triton} already. Name another with --triton.")
    readiness.require_a_loadable_triton(new, gpus.find(new.platform.vendor) if new.request.device != "emulate" else ())
    before = execute(config, current, out and out / "current", progress)
    if before.stopped_by:
        return Upgrade([before], None)
    against = current if before.result.benchmarks else None
    base = current if before.result.is_partial else None  # the second run may get to tests that the first did not
    after = execute(config, replace(new, against=against, base=base), out and out / "new", progress)
    comparison = None if after.stopped_by else compare(before.result, after.result, times=after.result.changes)
    return Upgrade([before, after], comparison)


def change_to_make(config: Config, new: Job, commit: str | None) -> str:
    """Return the line of configuration that adopts the new pin, and where it goes."""
    pin = new.platform.triton
    fields = [f"commit: {commit}" if pin.commit else f"release: {pin.release}"]
    if pin.repository != TRITON_REPOSITORY:
        fields.append(f"repository: {json.dumps(pin.repository)}")
    line = f"triton: {{{', '.join(fields)}}}" if pin.commit or len(fields) > 1 else f"triton: {pin.release}"
    if place := config.pin_place(new.platform_name):
        return f"change {place} to `{line}`"
    return f"add `{line}` under platforms.{new.platform_name} in {new.request.config_file or 'fa-ci.yaml'}"
