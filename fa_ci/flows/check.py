"""`fa-ci check`: compiles what any command launches, in the caller's folder and Python environment."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from fa_ci.config.platforms import TritonPin
from fa_ci.environments.python_env import PlatformEnv
from fa_ci.errors import UsageError
from fa_ci.execution.log import Log
from fa_ci.records.targets import Target
from fa_ci.reports.progress import Progress
from fa_ci.runs import programs
from fa_ci.runs.recording import Recording
from fa_ci.runs.standalone import Standalone, blank_result
from fa_ci.stages import compilation


def check(
    argv: Sequence[str],
    targets: Sequence[Target],
    pins: Sequence[TritonPin],
    out: Path | None,
    progress: Progress,
    repeat: str,
) -> Recording:
    """Compile the launches on each of `pins`, or else on the caller's own Triton."""
    programs.require(argv)
    for pin in pins:
        if pin.release and not pin.is_images_own:
            compilation.refuse_unknown(targets, pin.release)
    name = programs.title(argv)
    archs = [target.arch for target in targets]
    result = blank_result("check", name, "emulated", archs, repeat)
    result.left_out.append("Kernels were compiled and not run, so no value was checked.")
    bases: list[PlatformEnv] = []
    with Standalone(result, out, progress, asked=("compile",)) as run:
        if run.recording.stage("image", partial(_prepare, run, argv, targets, pins, bases)).status == "passed":
            run.recording.stage("compile", partial(_compile, run, argv, targets, bases))
    return run.recording


def _prepare(
    run: Standalone,
    argv: Sequence[str],
    targets: Sequence[Target],
    pins: Sequence[TritonPin],
    bases: list[PlatformEnv],
    log: Log,
) -> str:
    python = programs.python_of(argv[0])
    bases += [run.environment(pin, log, python=python) for pin in pins] or [run.environment(None, log, python=python)]
    versions = [_version(base) for base in bases]
    for version in versions:
        compilation.refuse_unknown(targets, version)
    run.result.environment.triton = ", ".join(versions)
    return f"{bases[0].survey.torch or 'no torch'}, Triton {', '.join(versions)}"


def _compile(
    run: Standalone, argv: Sequence[str], targets: Sequence[Target], bases: list[PlatformEnv], log: Log
) -> str:
    work = compilation.Compilation(run.result, log, run.progress)
    for base in bases:
        work.run(run.launcher(base), _version(base), targets, [argv])
    return work.conclude()


def _version(base: PlatformEnv) -> str:
    if base.survey.triton is None:
        raise UsageError("this Python has no Triton. Install one, or name one with --triton.")
    version = base.survey.triton.version
    return f"{version}+git{base.triton_commit[:8]}" if base.triton_commit and "+" not in version else version
