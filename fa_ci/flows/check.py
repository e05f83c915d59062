"""`fa-ci check`: compiles what any command launches, in the caller's folder and Python environment."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from fa_ci.config.platforms import TritonPin
from fa_ci.environments.python_env import PlatformEnv
from fa_ci.errors import UsageError
from fa_ci.execution.log import Log
from fa_ci.records.targets import Target
from fa_ci.reports.progress import Progress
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
    if shutil.which(argv[0]) is None and argv[0] != "python":
        raise UsageError(f"'{argv[0]}' is no command. Put the program after `--`, as in: -- python train.py")
    for pin in pins:
        if pin.release and not pin.is_images_own:
            compilation.refuse_unknown(targets, pin.release)
    name = shlex.join(argv).partition("\n")[0][:80]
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
    python = _python_of(argv[0])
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


def _python_of(program: str) -> str | None:
    """Return the Python that `program` is or starts with, else the one on PATH."""
    path = shutil.which(program)
    if path and re.fullmatch(r"python[\d.]*", os.path.basename(path)):
        return os.path.abspath(path) if program != "python" or "FA_CI_PYTHON" not in os.environ else None
    if path and "FA_CI_PYTHON" not in os.environ:
        with open(path, "rb") as file:
            shebang = re.match(rb"#!\s*(/\S*/python[\d.]*)\s", file.readline(1024))
        return os.fsdecode(shebang[1]) if shebang else None
    return None
