"""Runs programs with their launches compiled for each architecture, and gathers what came of them."""

import math
import os
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from fa_ci.analysis import triage
from fa_ci.analysis.known import KnownFailures
from fa_ci.errors import PackageError, Skip
from fa_ci.execution import failures
from fa_ci.execution.commands import as_typed, has_several_commands
from fa_ci.execution.log import Log
from fa_ci.machine import capacity
from fa_ci.records.events import Compiled, Compiling, Event, Launched, Raised, StoppedEarly, Unseen, of_kind
from fa_ci.records.result import BROKEN, Finding, Incomplete, Kernel, Result
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.targets import Emulation, Target
from fa_ci.reports import kernels as kernel_wording
from fa_ci.reports import phrases, wording
from fa_ci.reports.progress import Progress
from fa_ci.runs import suites
from fa_ci.runs.findings import Collector
from fa_ci.runs.launcher import Launcher

TEST_SECONDS = 3600  # one test can compile hundreds of configurations
BYTES_PER_COMPILER = 1 << 30
_MOST_ON_A_CORE = 4


@dataclass(frozen=True)
class Program:
    argv: Sequence[str]
    orders: SuiteOrders = field(default_factory=lambda: SuiteOrders("", TEST_SECONDS))


@dataclass
class Compilation:
    result: Result
    log: Log
    progress: Progress
    vendor_version: str | None = None
    sanitize: bool = True
    known: KnownFailures | None = None
    jobs: int = 1
    has_held_back: bool = False  # a stop has kept other tests or commands from being compiled
    neighbours: list[str] = field(default_factory=list)  # the tests without which a stop would not show again
    _skipped: dict[str, set[str]] = field(default_factory=dict)  # the tests that skipped, by architecture
    _seen: dict[tuple[str, str, str], Kernel] = field(default_factory=dict)
    _silent: list[str] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self._collector = Collector(self.result)

    def run(
        self,
        launcher: Launcher,
        triton: str,
        targets: Sequence[Target],
        programs: Sequence[Program],
        for_gpus: Collection[Target] = (),
    ) -> None:
        """Start a process for each target and program, because programs choose their vendor's branch at import.

        What is compiled for one of `for_gpus` goes into the cache that a real GPU loads from.
        """
        first, count = len(self.result.kernels), len(targets) * len(programs)
        workers = math.ceil(self.jobs / count) if count < self.jobs else 1
        # The processes compile at different times, so each may take more than its share of the cores.
        compilers = math.ceil(capacity.jobs(BYTES_PER_COMPILER) / math.sqrt(count * workers))
        emulations = [
            Emulation("compile", each, self.vendor_version, self.sanitize, "quick", compilers, each in for_gpus)
            for each in targets
        ]
        programs = [
            replace(each, orders=replace(each.orders, root=str(launcher.cwd), jobs=workers)) for each in programs
        ]
        jobs = [partial(self._one, launcher, triton, emulation, each) for each in programs for emulation in emulations]
        # Under a budget, one that waited for a core would find the time used up.
        has_a_budget = any(each.orders.selection and each.orders.selection.ends_at for each in programs)
        cores = min(len(os.sched_getaffinity(0)), self.jobs)
        suites.in_parallel(cores * (_MOST_ON_A_CORE if has_a_budget else 1), jobs)
        order = [target.arch for target in targets]
        self.result.kernels[first:] = sorted(self.result.kernels[first:], key=lambda kernel: order.index(kernel.arch))

    @property
    def findings(self) -> list[Finding]:
        return self._collector.met

    def conclude(self) -> str:
        result = self.result
        for arch, tests in self._skipped.items():
            result.leave_out("skipped-compiling", tests=phrases.plural(len(tests), "test"), arch=arch)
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
        if not result.kernels:
            raise Skip("no test that had its turn launched a kernel that was to be compiled")
        parts = [kernel_wording.summary(result.kernels)]
        if early := {each.what for each in result.incomplete if each.tolerated and not each.unseen}:
            parts.append(f"warning: {len(early):,} stopped early")
        if empty := {each.what for each in result.incomplete if each.tolerated and each.unseen}:
            parts.append(f"incomplete: {phrases.plural(len(empty), 'part')} not checked")
        if self._skipped:
            parts.append(f"{phrases.plural(len(set().union(*self._skipped.values())), 'test')} skipped")
        return "; ".join(parts)

    def _one(self, launcher: Launcher, triton: str, emulation: Emulation, program: Program) -> None:
        target, argv = emulation.target, program.argv
        assert target
        events: list[Event] = []

        def on_event(event: Event) -> None:
            events.append(event)
            if isinstance(event, Compiled):
                self._add(event.key, replace(event.kernel, triton=triton))
            elif isinstance(event, Compiling):
                self.progress.update(f"{event.kernel} for {target.arch}: {event.done} of {event.total} configurations")
            elif not isinstance(event, Unseen | Launched):
                self._collector(event)

        def stop(what: str, why: str, *, tolerated: bool = False, unseen: bool = False) -> Incomplete:
            found = Incomplete(what, target.arch, triton, why, tolerated, unseen=unseen, is_a_command=what == command)
            if self.known and not found.tolerated:
                self.known.mark(found)
            return found

        command = f"`{wording.first_line(self.log.redact(as_typed(argv)), 80)}`"
        with self.log.apart(f"{target.arch}, Triton {triton}") as log:
            tracker = suites.Tracker("", [], log, None, on_event)
            faults = _run_past_known_stops(launcher, program, emulation, tracker, events, command, stop)
        expected = {each.what or command: each.why for each in of_kind(StoppedEarly, events)}
        unseen = {(each.what, each.why): each.is_harmless for each in of_kind(Unseen, events)}
        skipped = {case.id for case in tracker.sink if case.status == "skipped"} - expected.keys()
        with self._lock:
            self.result.incomplete += [
                *faults,
                *(stop(what, why, tolerated=True) for what, why in expected.items()),
                *(stop(what, why, tolerated=is_harmless, unseen=True) for (what, why), is_harmless in unseen.items()),
            ]
            self.neighbours += triage.for_their_fixtures(tracker.sink, tracker.cases)
            has_more = has_several_commands(as_typed(argv)) or any(case.status == "not-run" for case in tracker.sink)
            self.has_held_back |= has_more and any(each.blocks for each in faults)
            if skipped:
                self._skipped.setdefault(target.arch, set()).update(skipped)
            self.result.cuts += tracker.cuts("compile", target.arch)
            focus = program.orders.selection and program.orders.selection.focus
            is_partial = tracker.left_out or program.orders.only is not None or (focus and focus.leaves_out_the_rest)
            if not any(each.blocks for each in faults) and not of_kind(Compiled, events) and not is_partial:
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
    program: Program,
    emulation: Emulation,
    tracker: suites.Tracker,
    events: list[Event],
    command: str,
    stop: Callable[[str, str], Incomplete],
) -> list[Incomplete]:
    """Return what stopped early by the package's own fault.

    While all of that is known, the command runs again without it, so that what `-x` or `&&` held back is compiled too.
    """
    argv, orders = program.argv, program.orders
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
        elif orders.selection and orders.selection.is_over:
            return list(faults.values())
    if any(each.blocks for each in faults.values()):
        return list(faults.values())
    unrun = [stop(case.id, "it did not run") for case in tracker.sink if case.status == "not-run"]
    silent = None if unrun else suites.unreported_call(tracker)
    return [*faults.values(), *unrun, *([stop(command, silent)] if silent else [])]
