"""The compile stage: the package's launches, compiled for each architecture and never run."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from packaging.version import Version

from fa_ci.engines import failures
from fa_ci.engines.log import Log
from fa_ci.errors import PackageError, UsageError
from fa_ci.planning.job import Job
from fa_ci.records.events import Event
from fa_ci.records.result import Incomplete, Kernel, Result
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.targets import Emulation, Target
from fa_ci.reports import kernels as kernel_wording
from fa_ci.reports import wording
from fa_ci.reports.progress import Progress
from fa_ci.stages import suites, test
from fa_ci.stages.context import Run, Skip
from fa_ci.stages.launcher import Launcher, as_typed, shell

TEST_SECONDS = 3600  # one test can compile hundreds of configurations


def run(run: Run) -> str:
    texts = commands(run.job)
    if not texts:
        raise Skip("the package names nothing under `compile`")
    if not run.placement.targets:
        raise Skip("there is no GPU architecture to compile for")
    triton = run.result.environment.triton
    if triton is None:
        raise Skip("there is no Triton here")
    refuse_unknown(run.placement.targets, triton)
    targets = run.job.shard.deal(run.placement.targets)
    if not targets:
        raise Skip("other shards have all the architectures")
    compilation = Compilation(run.result, run.log, run.progress)
    compilation.run(run.launcher, triton, targets, [shell(text) for text in texts])
    return compilation.conclude()


def commands(job: Job) -> list[str]:
    """Tests run on the CPU here too, so their selection for emulation applies."""
    tests, _ = test.select(job, "emulated")
    return [each for command in job.package.compile for each in (tests.values() if command == "tests" else [command])]


def refuse_unknown(targets: Sequence[Target], triton: str) -> None:
    if Version(triton).major < 3:
        raise UsageError(f"Triton {triton} is too old: fa-ci needs 3.0 or later. Pass --triton.")
    for target in targets:
        first, this, last = (
            Version(each).release[:2] for each in (target.first_triton, triton, target.last_triton or triton)
        )
        if not first <= this <= last:
            known = f"{target.first_triton} or later" if this < first else f"{target.last_triton} or earlier"
            raise UsageError(
                f"Triton {triton} does not know {target.arch}, and would abort or give another GPU's figures. "
                f"Use Triton {known}, or choose the other architectures with --arch."
            )


@dataclass
class Compilation:
    result: Result
    log: Log
    progress: Progress
    _known: dict[tuple[str, str, str], Kernel] = field(default_factory=dict)
    _silent: list[str] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def run(self, launcher: Launcher, triton: str, targets: Sequence[Target], argvs: Sequence[Sequence[str]]) -> None:
        """A process per target and command: programs choose their vendor's branch at import."""
        first = len(self.result.kernels)
        jobs = [partial(self._one, launcher, triton, target, argv) for argv in argvs for target in targets]
        suites.in_parallel(len(os.sched_getaffinity(0)), jobs)
        order = [target.arch for target in targets]
        self.result.kernels[first:] = sorted(self.result.kernels[first:], key=lambda kernel: order.index(kernel.arch))

    def conclude(self) -> str:
        result = self.result
        blocking = [kernel for kernel in result.kernels if kernel.blocks]
        problems = [kernel_wording.finding(blocking[0])] if blocking else []
        problems += [f"{len(blocking) - 1} more"] * (len(blocking) > 1)
        if stopped := next(iter(result.incomplete), None):
            cause = wording.first_line(stopped.message, 200)
            problems.append(f"incomplete: {stopped.what} stopped early on {stopped.arch}: {cause}")
        if self._silent:
            problems.append(f"no Triton kernel was launched on {', '.join(sorted(set(self._silent)))}")
        if problems:
            raise PackageError("; ".join(problems))
        return kernel_wording.summary(result.kernels)

    def _one(self, launcher: Launcher, triton: str, target: Target, argv: Sequence[str]) -> None:
        launches = 0

        def on_event(event: Event) -> None:
            nonlocal launches
            if event["event"] == "kernel":
                launches += 1
                self._add(event["key"], Kernel(**event["record"] | {"triton": triton}))

        with self.log.apart(f"{target.arch}, Triton {triton}") as log:
            tracker = suites.Tracker("", [], log, None, on_event)
            orders = SuiteOrders(str(launcher.cwd), TEST_SECONDS)
            outcome = suites.supervise(launcher, argv, Emulation("compile", target), tracker, orders)
        stopped = {
            case.id: case.message or case.status for case in tracker.sink if case.status not in ("passed", "skipped")
        }
        if outcome.code and not stopped:
            command = wording.first_line(as_typed(argv), 80)
            stopped[log.redact(f"`{command}`")] = f"{failures.last_error(outcome)}\n\n{outcome.tail[-2000:]}"
        with self._lock:
            self.result.incomplete += [Incomplete(what, target.arch, triton, why) for what, why in stopped.items()]
            self._silent += [target.arch] * (not launches and not stopped)

    def _add(self, key: str, kernel: Kernel) -> None:
        kernel.message = self.log.redact(kernel.message)
        with self._lock:
            known = self._known.setdefault((kernel.arch, kernel.triton, key), kernel)
            if known is kernel:
                self.result.kernels.append(kernel)
            elif kernel.blocks:  # for this shape, the autotuner had nothing else
                known.tolerated, known.launch = False, kernel.launch
            self.progress.update(f"{len(self.result.kernels)} compiled, last {kernel.name} for {kernel.arch}")
