"""The compile stage: the package's launches, compiled for each architecture and never run."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from packaging.version import Version

from fa_ci.analysis.known import KnownFailures
from fa_ci.errors import PackageError, Skip, UsageError
from fa_ci.execution import failures
from fa_ci.execution.commands import as_typed, has_several_commands, shell
from fa_ci.execution.log import Log
from fa_ci.machine import capacity
from fa_ci.planning.job import Job
from fa_ci.records.events import Compiled, Compiling, Event, Raised, StoppedEarly, Unseen, of_kind
from fa_ci.records.result import BROKEN, Incomplete, Kernel, Result
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.targets import Emulation, Target
from fa_ci.reports import kernels as kernel_wording
from fa_ci.reports import wording
from fa_ci.reports.progress import Progress
from fa_ci.runs import suites
from fa_ci.runs.context import VerifiedRun
from fa_ci.runs.findings import Collector
from fa_ci.runs.launcher import Launcher
from fa_ci.runs.placement import Placement
from fa_ci.stages import extensions, test

TEST_SECONDS = 3600  # one test can compile hundreds of configurations
BYTES_PER_COMPILER = 1 << 30


def run(run: VerifiedRun) -> str:
    texts, libraries = commands(run.job), extensions.find(run)
    if not texts and not libraries:
        raise Skip("the package names nothing under `compile`")
    if not run.placement.targets:
        raise Skip("there is no GPU architecture to compile for")
    triton = run.result.environment.triton
    if texts and triton:
        refuse_unknown(run.placement.targets, triton)
    elif texts and libraries:
        run.result.leave_out("no-triton")
    elif texts:
        raise Skip("there is no Triton here")
    targets = run.job.shard.deal(run.placement.targets)
    if not targets:
        raise Skip("other shards have all the architectures")
    compilation = Compilation(
        run.result, run.log, run.progress, run.placement.vendor_version, run.job.package.sanitize, run.known
    )
    if libraries:
        run.result.kernels += [replace(each, triton=triton or "") for each in extensions.check(run, libraries, targets)]
    if texts and triton:
        compilation.run(run.launcher, triton, targets, [shell(text) for text in texts])
    for kernel in run.result.kernels:
        if kernel.blocks:
            run.known.mark(kernel)
    run.excuse(run.result.findings)
    return compilation.conclude()


def describe(job: Job, placement: Placement) -> Iterator[str]:
    if placement.targets:
        for command in commands(job):
            yield f"$ {wording.first_line(command)}"


def commands(job: Job) -> list[str]:
    """Return the commands to compile. Tests run on the CPU here too, so their selection for emulation applies."""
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
    vendor_version: str | None = None
    sanitize: bool = True
    known: KnownFailures | None = None
    _skipped: dict[str, set[str]] = field(default_factory=dict)  # the tests that skipped, by architecture
    _seen: dict[tuple[str, str, str], Kernel] = field(default_factory=dict)
    _silent: list[str] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self._collector = Collector(self.result)

    def run(self, launcher: Launcher, triton: str, targets: Sequence[Target], argvs: Sequence[Sequence[str]]) -> None:
        """Start a process for each target and command, because programs choose their vendor's branch at import."""
        first = len(self.result.kernels)
        # The commands end at different times, so each may take more than its share of the cores.
        compilers = math.ceil(capacity.jobs(BYTES_PER_COMPILER) / math.sqrt(len(targets) * len(argvs)))
        emulations = [
            Emulation("compile", target, self.vendor_version, self.sanitize, compilers=compilers) for target in targets
        ]
        jobs = [partial(self._one, launcher, triton, emulation, argv) for argv in argvs for emulation in emulations]
        suites.in_parallel(len(os.sched_getaffinity(0)), jobs)
        order = [target.arch for target in targets]
        self.result.kernels[first:] = sorted(self.result.kernels[first:], key=lambda kernel: order.index(kernel.arch))

    def conclude(self) -> str:
        result = self.result
        for arch, tests in self._skipped.items():
            result.leave_out("skipped-compiling", tests=wording.plural(len(tests), "test"), arch=arch)
        blocking = [kernel for kernel in result.kernels if kernel.blocks]
        problems = [kernel_wording.headline(kernel) for kernel in blocking[:1]]
        if len(blocking) > 1:
            problems.append(f"{len(blocking) - 1} more")
        if stopped := next((each for each in result.incomplete if each.blocks), None):
            cause = wording.first_line(stopped.message, 200)
            happened = "was not seen" if stopped.unseen else "stopped early"
            problems.append(f"incomplete: {stopped.what} {happened} on {stopped.arch}: {cause}")
        if of_a_launch := self._collector.problem():
            problems.append(of_a_launch)
        if self._silent:
            problems.append(f"no Triton kernel was launched on {', '.join(sorted(set(self._silent)))}")
        if problems:
            raise PackageError("; ".join(problems))
        parts = [kernel_wording.summary(result.kernels)]
        if early := {each.what for each in result.incomplete if each.tolerated and not each.unseen}:
            parts.append(f"warning: {len(early):,} stopped early")
        if empty := {each.what for each in result.incomplete if each.tolerated and each.unseen}:
            parts.append(f"incomplete: {wording.plural(len(empty), 'part')} not checked")
        if self._skipped:
            parts.append(f"{wording.plural(len(set().union(*self._skipped.values())), 'test')} skipped")
        return "; ".join(parts)

    def _one(self, launcher: Launcher, triton: str, emulation: Emulation, argv: Sequence[str]) -> None:
        target = emulation.target
        assert target
        events: list[Event] = []

        def on_event(event: Event) -> None:
            events.append(event)
            if isinstance(event, Compiled):
                self._add(event.key, replace(event.kernel, triton=triton))
            elif isinstance(event, Compiling):
                self.progress.update(f"{event.kernel} for {target.arch}: {event.done} of {event.total} configurations")
            elif not isinstance(event, Unseen):
                self._collector(event)

        def stop(what: str, why: str, *, tolerated: bool = False, unseen: bool = False) -> Incomplete:
            found = Incomplete(what, target.arch, triton, why, tolerated, unseen=unseen, is_a_command=what == command)
            if self.known and not found.tolerated:
                self.known.mark(found)
            return found

        command = f"`{wording.first_line(self.log.redact(as_typed(argv)), 80)}`"
        with self.log.apart(f"{target.arch}, Triton {triton}") as log:
            tracker = suites.Tracker("", [], log, None, on_event)
            faults = _run_past_known_stops(launcher, argv, emulation, tracker, events, command, stop)
        expected = {each.what or command: each.why for each in of_kind(StoppedEarly, events)}
        unseen = {(each.what, each.why): each.is_harmless for each in of_kind(Unseen, events)}
        skipped = {case.id for case in tracker.sink if case.status == "skipped"} - expected.keys()
        with self._lock:
            self.result.incomplete += [
                *faults,
                *(stop(what, why, tolerated=True) for what, why in expected.items()),
                *(stop(what, why, tolerated=is_harmless, unseen=True) for (what, why), is_harmless in unseen.items()),
            ]
            if skipped:
                self._skipped.setdefault(target.arch, set()).update(skipped)
            if not any(each.blocks for each in faults) and not of_kind(Compiled, events):
                self._silent.append(target.arch)

    def _add(self, key: str, kernel: Kernel) -> None:
        with self._lock:
            seen = self._seen.setdefault((kernel.arch, kernel.triton, key), kernel)
            if seen is kernel:
                self.result.kernels.append(kernel)
            elif kernel.blocks:  # for this shape, the autotuner had nothing else
                seen.tolerated, seen.launch = False, kernel.launch
            self.progress.update(f"{len(self.result.kernels)} compiled, last {kernel.name} for {kernel.arch}")


def _run_past_known_stops(
    launcher: Launcher,
    argv: Sequence[str],
    emulation: Emulation,
    tracker: suites.Tracker,
    events: list[Event],
    command: str,
    stop: Callable[[str, str], Incomplete],
) -> list[Incomplete]:
    """Return what stopped early by the package's own fault.

    While all of that is known, the command runs again without it, so that what `-x` or `&&` held back is compiled too.
    """
    orders = SuiteOrders(str(launcher.cwd), TEST_SECONDS)
    has_more_behind = has_several_commands(as_typed(argv))
    faults: dict[str, Incomplete] = {}
    while True:
        start = len(events)
        outcome = suites.supervise(launcher, argv, emulation, tracker, orders)
        broken = [case for case in tracker.sink if case.status in BROKEN and case.id not in faults]
        faults |= {case.id: stop(case.id, case.message or case.status) for case in broken}
        if not broken and outcome.code:
            raised = [
                each.message for each in of_kind(Raised, events[start:]) if each.message not in orders.passed_over
            ]
            fault = stop(command, f"{failures.last_error(outcome)}\n\n{outcome.tail[-2000:]}")
            if fault.known and has_more_behind and not raised:
                fault.known = ""
                fault.message += (
                    "\n\nIt is known, but holds back the rest of its command. Give each part a command of its own."
                )
            faults[f"{command} {len(faults)}"] = fault
            if not (fault.known and has_more_behind):
                return list(faults.values())
            orders = replace(orders, passed_over=[*orders.passed_over, *raised[-1:]])
        elif not broken or any(each.blocks for each in faults.values()):
            break
    if any(each.blocks for each in faults.values()):
        return list(faults.values())
    unrun = [stop(case.id, "it did not run") for case in tracker.sink if case.status == "not-run"]
    silent = None if unrun else suites.unreported_call(tracker)
    return [*faults.values(), *unrun, *([stop(command, silent)] if silent else [])]
