"""Runs one test suite to its end: a test that crashes or hangs costs that test, and the rest still run."""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TypeVar

from fa_ci.errors import Late, OutOfMemoryError
from fa_ci.execution import failures
from fa_ci.execution.commands import Outcome, as_typed
from fa_ci.execution.log import Log
from fa_ci.records.events import Collected, Event, Finished, PytestEnded, PytestStarted, Split, Started, Stopped
from fa_ci.records.ownership import is_the_packages_file
from fa_ci.records.result import BROKEN, Case, CaseStatus, Evidence
from fa_ci.records.suites import PYTEST_PLUGIN, SuiteOrders
from fa_ci.records.targets import Emulation
from fa_ci.reports import wording
from fa_ci.reports.progress import Progress
from fa_ci.runs.launcher import Launcher

T = TypeVar("T")

# pytest's exit codes.
TESTS_FAILED = 1
NO_TESTS_COLLECTED = 5
PYTEST = {"PYTEST_PLUGINS": PYTEST_PLUGIN}


@dataclass
class Tracker:
    """Turns a suite's events into cases. They go into `sink` at once, so an interrupted run keeps them."""

    suite: str
    sink: list[Case]
    log: Log
    progress: Progress | None
    on_other: Callable[[Event], None] = lambda event: None
    splits: list[str] | None = None  # None: the suite is not sharded
    reports_live: bool = False
    lacks_its_report: bool = False  # the suite names a JUnit file, and its last attempt did not write that
    cases: dict[str, Case] = field(default_factory=dict)
    running: dict[str, float] = field(default_factory=dict)
    finished: set[str] = field(default_factory=set)
    live: set[str] = field(default_factory=set)  # the tests that a runner reported as they ended
    elsewhere: set[str] = field(default_factory=set)  # the tests of other shards
    calls: dict[int, int | None] = field(default_factory=dict)  # how each pytest of the last attempt ended, if it did
    lock: threading.Lock = field(default_factory=threading.Lock)  # processes can share all but `running`

    def __call__(self, event: Event) -> None:
        self.reports_live |= isinstance(event, (Collected, Finished))
        if isinstance(event, PytestStarted):
            self.calls[event.call] = None
        elif isinstance(event, PytestEnded):
            self.calls[event.call] = event.code
        elif isinstance(event, Split):
            with self.lock:
                self.elsewhere.update(event.elsewhere)
                if self.splits is not None and event.digest not in self.splits:
                    self.splits.append(event.digest)
        elif isinstance(event, Collected):
            with self.lock:
                for name in event.ids:
                    self._case(name)
        elif isinstance(event, Started):
            self.running[event.id] = event.time
        elif isinstance(event, Stopped):
            self.running.pop(event.id, None)
        elif isinstance(event, Finished):
            self.live.add(event.id)
            self.finish(event)
        else:
            self.on_other(event)

    def finish(self, event: Finished) -> None:
        self.running.pop(event.id, None)
        with self.lock:
            case = self._case(event.id)
            if case.status in BROKEN:  # one command can run a test twice, and a pass does not undo a failure
                return
            case.status, case.seconds = event.status, round(event.seconds, 3)
            case.message, case.source, case.needs_gpu = event.message, event.source, event.needs_gpu
            case.errors, case.plain_errors = event.errors, event.plain_errors
            case.evidence = event.evidence if event.status in BROKEN else []
            if event.passed_on_rerun:
                case.retry = "passed"
            self.finished.add(event.id)
            if self.progress:
                self.progress.count(self.suite, len(self.finished), len(self.cases), case)

    def _case(self, name: str) -> Case:
        if name not in self.cases:
            self.cases[name] = Case(self.log.redact(name), "not-run", self.suite)
            self.sink.append(self.cases[name])
        return self.cases[name]


def supervise(
    launcher: Launcher,
    argv: Sequence[str],
    emulation: Emulation | None,
    tracker: Tracker,
    orders: SuiteOrders,
    variables: Mapping[str, str] = {},
) -> Outcome:
    """Run the command, and again without the test that took it down. Return the outcome of the last attempt."""
    culprits: set[str] = set()
    timeout = orders.timeout
    starved = ""  # what the kernel has killed for lack of memory
    while True:
        with tracker.lock:
            fatal = [name for name, case in tracker.cases.items() if case.status in ("crashed", "timeout")]
            orders = replace(orders, done=sorted(tracker.finished), fatal=fatal, calls=str(launcher.new_folder()))
            tracker.calls.clear()
        given = {**variables, **PYTEST, **orders.write(launcher.new_file(".json"))}
        try:
            outcome = launcher.run(argv, emulation, tracker.log, tracker, given)
        except Late:
            for name, started in list(tracker.running.items()):
                message = "it was running at the stage's deadline"
                tracker.finish(Finished(id=name, status="timeout", seconds=time.time() - started, message=message))
            raise
        if outcome.out_of_memory:
            starved = starved or next(iter(tracker.running), f"`{wording.first_line(as_typed(argv), 80)}`")
        if tracker.running.keys() <= culprits:  # none, or a runner that ignores what is done
            if starved:
                raise OutOfMemoryError(starved)
            return outcome
        culprits |= tracker.running.keys()
        for name, started in list(tracker.running.items()):
            seconds = time.time() - started
            late = seconds >= timeout
            cause = f"no result after {timeout:g} s" if late else f"the process {outcome.ending}"
            stack = _last_words(outcome)
            source, function = _own_line(stack, orders.root)
            evidence = [Evidence(function=function)] if function and not late else []  # a deadline comes anywhere
            tracker.live.add(name)
            status: CaseStatus = "timeout" if late else "crashed"
            tracker.finish(
                Finished(
                    id=name,
                    status=status,
                    seconds=seconds,
                    message=f"{cause}\n\n{stack}",
                    source=source,
                    evidence=evidence,
                )
            )


def in_parallel(threads: int, jobs: Sequence[Callable[[], T]]) -> list[T]:
    pool = ThreadPoolExecutor(threads)
    try:
        return [job.result() for job in [pool.submit(job) for job in jobs]]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # after an error, closing the session ends what still runs


def _last_words(outcome: Outcome) -> str:
    """Return Python's dump of the stack, innermost call first, if there is one."""
    start = max(outcome.tail.rfind("Fatal Python error"), outcome.tail.rfind("Timeout ("))
    return outcome.tail[start:][:3000] if start >= 0 else outcome.tail[-1500:]


def _own_line(stack: str, root: str) -> tuple[str, str]:
    """Find the package's innermost line in Python's dump of the stack, and its function."""
    for file, line, function in re.findall(r'File "(/[^"]+)", line (\d+)(?: in (\S+))?', stack):
        if is_the_packages_file(file):
            return f"{file.rpartition('-packages/')[2].removeprefix(f'{root}/')}:{line}", function
    return "", ""


def unreported_call(tracker: Tracker) -> str | None:
    """Name a pytest that broke off. Its exit code can get lost, in a pipe or before the command's next line."""
    for call, code in tracker.calls.items():
        if code not in (0, TESTS_FAILED, NO_TESTS_COLLECTED):
            return f"call {call} of pytest broke off before it had run its tests. The log says why"
        if code == TESTS_FAILED and not any(case.status in BROKEN for case in tracker.cases.values()):
            return f"call {call} of pytest failed, although none of its tests did. The log says why"
    return None


def problem(tracker: Tracker, outcome: Outcome) -> str | None:
    """Say why the suite has not passed."""
    cases = list(tracker.cases.values())
    counts = Counter(case.status for case in cases if not case.excused)
    has_a_pass = any(case.was_checked for case in cases)
    if bad := [f"{counts[status]} {status}" for status in (*BROKEN, "not-run") if counts[status]]:
        return ", ".join(bad) + wording.labels(cases)
    if outcome.code not in (0, NO_TESTS_COLLECTED) or (outcome.code and has_a_pass):
        return f"the command failed: {failures.last_error(outcome)}"
    if silent := unreported_call(tracker):
        return silent
    if has_a_pass or (tracker.splits is not None and (cases or tracker.splits)):  # other shards can have the passes
        return None
    if any(case.needs_gpu for case in cases):  # the reports list the suite as left out
        return None
    if not cases:
        return "no test ran. Use pytest, or name the runner's report with `junit`"
    if any(case.excused for case in cases):
        return "no test passed"
    return f"no test ran: all {len(cases)} were skipped or unsupported"
