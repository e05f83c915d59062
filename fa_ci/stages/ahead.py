"""Compiles the kernels of a GPU's tests before the GPU is taken, into the cache that those tests then use.

It only saves time. Whatever goes wrong here, the tests meet again and report.
"""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fa_ci.errors import FaCiError, Skip
from fa_ci.execution.commands import shell
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.targets import Target
from fa_ci.reports import phrases
from fa_ci.runs.context import VerifiedRun
from fa_ci.runs.launcher import FOR_GPUS, Launcher
from fa_ci.sources import kernels
from fa_ci.stages import test
from fa_ci.stages.compiling import Compilation, Program
from fa_ci.store import kernel_folders

MOST_SECONDS = 600.0  # in a run with no budget


def commands(run: VerifiedRun) -> dict[str, str]:
    """Return the suites whose kernels the compile stage does not compile for this GPU anyway."""
    job, gpu = run.job, run.placement.gpu
    if not (gpu and run.result.environment.triton) or job.request.kernels or "test" not in job.stages:
        return {}
    is_compiled = (
        "compile" in job.stages and "tests" in job.package.compile and gpu in job.shard.deal(run.placement.targets)
    )
    compiled = test.select(job, "emulated")[0] if is_compiled else {}
    others = {name: text for name, text in test.select(job, "gpu")[0].items() if compiled.get(name) != text}
    has_kernels = others and kernels.defined_in(run.installed.copy, job.package.module)
    return {name: text for name, text in others.items() if "pytest" in text} if has_kernels else {}


def run(run: VerifiedRun) -> None:
    if given := run.job.request.kernels:
        kernel_folders.copy(given / kernel_folders.NAME, run.launcher.compiled / FOR_GPUS)
    elif run.placement.gpu and (texts := commands(run)):
        with contextlib.suppress(FaCiError):
            _compile(run, run.launcher, [run.placement.gpu], texts)


def for_another_job(run: VerifiedRun, out: Path) -> str:
    """Compile for each of the job's architectures, and leave the kernels in `out`."""
    texts = test.select(run.job, "gpu")[0]
    if not (texts and run.result.environment.triton):
        raise Skip("the package has no tests, or there is no Triton here")
    launcher = replace(run.launcher, compiled=run.launcher.new_folder())
    _compile(run, launcher, run.placement.targets, texts)
    count = kernel_folders.copy(launcher.compiled / FOR_GPUS, out / kernel_folders.NAME)
    return f"{phrases.plural(count, 'kernel')} for a GPU to load. Whether they fit was not judged"


def _compile(run: VerifiedRun, launcher: Launcher, targets: Sequence[Target], texts: dict[str, str]) -> None:
    ends_at = run.guide.budget.stage_ends_at or time.time() + MOST_SECONDS
    programs = []
    for name, text in texts.items():
        selection = run.guide.selection(name, text, ends_at, run.guide.record)
        selection = selection and replace(selection, budget=selection.budget or MOST_SECONDS)
        orders = test.split(run, name, SuiteOrders("", MOST_SECONDS, ignored=list(run.job.package.tests[name].ignore)))
        programs.append(Program(shell(text), replace(orders, selection=selection)))
    unreported = replace(
        run.result, kernels=[], incomplete=[], findings=[], coverage=[], omissions=[], cuts=[], not_emulated=[]
    )
    work = Compilation(unreported, run.log, run.progress, run.placement.vendor_version, sanitize=False, jobs=run.jobs)
    work.run(launcher, str(run.result.environment.triton), targets, programs, for_gpus=targets)
