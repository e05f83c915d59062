"""Decides whether a run executes the code that Triton generates, and follows up the faults that this finds."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from fa_ci.environments import triton_needs
from fa_ci.environments.additions import Additions
from fa_ci.environments.python_env import PlatformEnv
from fa_ci.errors import FaCiError, UsageError
from fa_ci.records.events import CodeChecked, Event, Found, of_kind
from fa_ci.records.result import Finding, Result
from fa_ci.records.targets import CompiledCode, Emulation, Target
from fa_ci.request import Execute
from fa_ci.runs.launcher import Launcher
from fa_ci.runs.pipeline import Frame
from fa_ci.store.result_folder import SCRIPTS

_MOST_TO_TRY_ELSEWHERE = 3  # of a run's faults, on other releases


def require_a_target_for(execute: Execute, emulated: Target | None) -> None:
    if execute == "compiled" and not (emulated and emulated.instruction_set):
        raise UsageError(
            "--execute compiled needs an emulated AMD GPU of CDNA 2 to 4, RDNA 3 or RDNA 4. "
            "Add --device emulate and such an --arch, as gfx942, or leave it out."
        )


def add_to(
    additions: Additions, result: Result, emulated: Target | None, execute: Execute, *, sanitizes: bool
) -> PlatformEnv:
    """Return the environment with what it needs to run compiled code, if this run is to."""
    base, triton = additions.base, additions.base.survey.triton
    if not (emulated and emulated.vendor == "rocm" and triton and (sanitizes or execute == "compiled")):
        return base
    if not emulated.instruction_set or not triton_needs.knows(triton.version, emulated):
        if execute == "compiled":
            raise UsageError(f"Triton {triton.version} cannot compile for {emulated.arch}. Name another with --triton.")
        result.leave_out("compiled-code-unknown", arch=emulated.arch, triton=triton.version)
        return base
    if execute == "compiled":
        result.leave_out("values-of-compiled-code", arch=emulated.arch)
    use: CompiledCode = "executed" if execute == "compiled" else "sampled"
    return replace(base, compiled_code=use, llvmlite=additions.llvmlite())


def keep_scripts(run: Frame, launcher: Launcher) -> None:
    """Copy the scripts that the worker has written to the results. It gives only their names."""
    for finding in (each for each in run.result.findings if each.script and not each.script.startswith(f"{SCRIPTS}/")):
        script = launcher.scratch / Path(finding.script).name
        files = [each for each in (script, script.with_suffix(".pt")) if each.is_file() and not each.is_symlink()]
        finding.script = f"{SCRIPTS}/{script.name}" if run.results and script in files else ""
        if run.results and finding.script:
            (run.results / SCRIPTS).mkdir(exist_ok=True)
            (run.results / finding.script).write_text(run.log.redact(script.read_text("utf-8")), "utf-8")
            for values in files[1:]:
                shutil.copyfile(values, run.results / SCRIPTS / values.name)


def try_other_releases(
    run: Frame, additions: Additions, emulation: Emulation, launcher_with: Callable[[Path], Launcher]
) -> None:
    """Where no setting avoids a fault, run its script on the newest release, and then on the one before this one."""
    faults = [each for each in run.result.findings if each.blocks and each.script and not each.avoided_by]
    for release in _neighbours(additions.base, emulation.target):
        waiting = [each for each in faults[:_MOST_TO_TRY_ELSEWHERE] if not each.avoided_by]
        try:
            if waiting:
                run.progress.update(f"trying Triton {release}")
                _try(run, waiting, release, launcher_with(additions.triton(release)), emulation)
        except FaCiError as error:  # the fault stands whether or not there is advice
            run.log.line(f"Triton {release} could not be tried: {error}")


def _neighbours(base: PlatformEnv, target: Target | None) -> list[str]:
    assert base.survey.triton
    assert target
    own = Version(base.survey.triton.version).release[:2]
    usable = [each.release for each in triton_needs.SERIES if triton_needs.knows(each.release, target)]
    usable = [each for each in usable if triton_needs.has_wheels(each, base.survey.python)]
    later = [each for each in usable if Version(each).release[:2] > own]
    earlier = [each for each in usable if Version(each).release[:2] < own]
    return [*later[-1:], *earlier[-1:]]


def _try(run: Frame, faults: Sequence[Finding], release: str, launcher: Launcher, emulation: Emulation) -> None:
    sampled = replace(emulation, compiled_code="sampled", sanitize=True, reports_misfits=True)
    for fault in faults:
        events: list[Event] = []
        argv = [launcher.env.python, str(launcher.scratch / Path(fault.script).name)]
        outcome = launcher.run(argv, sampled, run.log, events.append)
        has_run = any(each.check.outcome == "ran" for each in of_kind(CodeChecked, events))
        has_a_fault = any(each.finding.severity == "error" for each in of_kind(Found, events))
        if has_run and not has_a_fault and not outcome.code:
            fault.avoided_by = f"Triton {release}"
