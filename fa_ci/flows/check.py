"""`fa-ci check`: compiles what any command launches, in the caller's folder and Python environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fa_ci.config.platforms import TritonPin
from fa_ci.environments.python_env import PlatformEnv
from fa_ci.machine import capacity
from fa_ci.records.targets import Target
from fa_ci.reports.progress import Progress
from fa_ci.runs import programs, standalone
from fa_ci.runs.pipeline import Frame
from fa_ci.runs.recording import Recording
from fa_ci.stages import compilation
from fa_ci.stages.compiling import Compilation, Program


@dataclass(frozen=True, kw_only=True)
class _Prepared(Frame):
    bases: list[tuple[str, PlatformEnv]]  # with the version of each one's Triton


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
    archs = [target.arch for target in targets]
    result = standalone.blank_result("check", programs.title(argv), "emulated", archs, repeat)
    result.leave_out("only-compiled")
    with standalone.pipeline(result, out, progress, "image", "compile") as steps:
        prepared = steps.set_up("image", partial(_prepare, programs.python_of(argv[0]), targets, pins))
        prepared.check("compile", partial(_compile, argv, targets))
    return steps.recording


def _prepare(
    python: str | None, targets: Sequence[Target], pins: Sequence[TritonPin | None], run: Frame
) -> tuple[_Prepared, str]:
    bases = []
    for pin in pins or [None]:
        base, version = standalone.environment(run, pin, python), standalone.require_triton(run)
        if base.triton_commit and "+" not in version:
            version += f"+git{base.triton_commit[:8]}"
        compilation.refuse_unknown(targets, version)
        bases.append((version, base))
    found = run.result.environment
    found.triton = ", ".join(version for version, _ in bases)
    return _Prepared(**vars(run), bases=bases), f"{base.survey.torch or 'no torch'}, Triton {found.triton}"


def _compile(argv: Sequence[str], targets: Sequence[Target], run: _Prepared) -> str:
    work = Compilation(run.result, run.log, run.progress, jobs=capacity.workers(None))
    for version, base in run.bases:
        work.run(standalone.launcher(run, base), version, targets, [Program(argv)])
    return work.conclude()
