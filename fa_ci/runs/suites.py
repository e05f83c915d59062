"""Runs one test suite to its end: a test that crashes or hangs costs that test, and the rest still run."""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TypeVar

from fa_ci.analysis import diagnose
from fa_ci.errors import Late, OutOfMemoryError
from fa_ci.execution import failures
from fa_ci.execution.commands import Outcome, as_typed
from fa_ci.execution.log import Log
from fa_ci.records import crashes
from fa_ci.records.events import (
    Cleared,
    Collected,
    Event,
    Finished,
    Launched,
    LeftOut,
    PytestEnded,
    PytestStarted,
    Retried,
    Split,
    Started,
    Stopped,
)
from fa_ci.records.findings import RECOMPILES
from fa_ci.records.result import BROKEN, Case, Cut, Evidence, Finding, StageName, Why
from fa_ci.records.suites import LATER_CALL, PYTEST_PLUGIN, VARY_OPTION, SuiteOrders
from fa_ci.records.targets import Emulation
from fa_ci.reports import wording
from fa_ci.reports.progress import Progress
from fa_ci.runs.launcher import Launcher

T = TypeVar("T")

MOST_NAMES = 20  # that a result keeps of the tests that were left out for one reason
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
    left_out: dict[str, Why] = field(default_factory=dict)  # by test. A program that stops has no name
    launches: dict[str, list[Launched]] = field(default_factory=dict)  # by test
    seconds: dict[str, float] = field(default_factory=dict)  # of each test that has run, even if it was stopped
    retried: set[str] = field(default_factory=set)  # the failures whose second try the runner has seen to
    cleared: list[str] = field(default_factory=list)
    candidates: dict[int, int] = field(default_factory=dict)  # by call: the tests among which a budget chooses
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
                self.candidates[len(self.calls)] = max(event.candidates, self.candidates.get(len(self.calls), 0))
        elif isinstance(event, LeftOut):
            self._leave_out(event)
        elif isinstance(event, Started):
            self.running[event.id] = event.time
        elif isinstance(event, Stopped):
            started = self.running.pop(event.id, None)
            self.seconds.setdefault(event.id, time.time() - (started or time.time()))
        elif isinstance(event, Finished):
            self.live.add(event.id)
            self.finish(event)
        elif isinstance(event, Retried):
            self.retried.add(event.id)
            self.cases[event.id].retry = event.status
            take_missing_measures(self.cases[event.id], event.evidence)
        elif isinstance(event, Cleared):
            self._clear(event.id)
        else:
            if isinstance(event, Launched) and event.test not in self.finished:
                self.launches.setdefault(event.test, []).append(event)
            self.on_other(event)

    def cuts(self, stage: StageName, where: str) -> list[Cut]:
        names: dict[Why, list[str]] = {}
        for name, why in self.left_out.items():
            names.setdefault(why, []).extend(filter(None, [name]))
        return [Cut(stage, where, why, len(each), each[:MOST_NAMES]) for why, each in names.items()]

    def _leave_out(self, event: LeftOut) -> None:
        with self.lock:
            for name in set(event.ids or [""]) - self.finished:
                self.left_out[name] = event.why
            gone = {id(self.cases.pop(name)) for name in event.ids if name in self.cases and name not in self.finished}
            for position in reversed(range(len(self.sink) if gone else 0)):  # another suite may append meanwhile
                if id(self.sink[position]) in gone:
                    del self.sink[position]

    def _clear(self, name: str) -> None:
        case = self.cases[name]
        case.status, case.message, case.source, case.evidence = "passed", "", "", []
        self.cleared.append(name)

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
            case.kernels = list(dict.fromkeys(each.kernel for each in self.launches.get(event.id, ())))
            self.finished.add(event.id)
            self.left_out.pop(event.id, None)
            self.seconds[event.id] = event.seconds
            if self.progress:
                total = max(len(self.cases), sum(self.candidates.values()))
                self.progress.count(self.suite, len(self.finished), total, case)

    def _case(self, name: str) -> Case:
        if name not in self.cases:
            self.cases[name] = Case(self.log.redact(name), "not-run", self.suite)
            self.sink.append(self.cases[name])
        return self.cases[name]


def take_missing_measures(case: Case, of_second_try: Sequence[Evidence]) -> None:
    """A second try has its comparisons watched, and so can measure more."""
    measured = {(each.part, each.statement): each.measures for each in of_second_try}
    for each in case.evidence:
        each.measures = each.measures or measured.get((each.part, each.statement), {})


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
            tracker.live.add(name)
            tracker.finish(crashes.ending(name, seconds, cause, outcome.tail, orders.root, is_late=late))


def in_parallel(threads: int, jobs: Sequence[Callable[[], T]]) -> list[T]:
    pool = ThreadPoolExecutor(threads)
    try:
        return [job.result() for job in [pool.submit(job) for job in jobs]]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # after an error, closing the session ends what still runs


def again(tracker: Tracker, whole: Sequence[str], test: str, varied: Sequence[str] = ()) -> list[str]:
    """Return the command that runs one test again. If pytest does not know it by name, that is the whole command."""
    is_pytests = bool(test) and (test in tracker.live or test in tracker.left_out) and not LATER_CALL.search(test)
    if not (is_pytests or varied):
        return [*whole]
    return [*_start_of_pytest(whole), LATER_CALL.sub("", test), *(f"{VARY_OPTION}={each}" for each in varied)]


def again_for(tracker: Tracker, whole: Sequence[str], finding: Finding) -> list[str]:
    takes_many_tests = finding.kind == RECOMPILES.name
    return [*whole] if takes_many_tests else again(tracker, whole, finding.test, finding.varied)


def _start_of_pytest(whole: Sequence[str]) -> list[str]:
    """Start it as the command does, so that its variables and its Python are the same."""
    start = re.match(r"(env )?((\w+=[\w.,:/-]* )*)(\S*python[\d.]* -m |\S*/)?pytest(?!\S)", as_typed(whole).strip())
    if start is None:
        return ["pytest"]
    needs_env = start[2] and not start[1]  # only a shell takes variables before a command
    return ["env", *start[0].split()] if needs_env else start[0].split()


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
        return (
            ", ".join(bad) + wording.labels([case for case in cases if not case.excused]) + _for_lack_of_modules(cases)
        )
    if outcome.code not in (0, NO_TESTS_COLLECTED) or (outcome.code and has_a_pass):
        return f"the command failed: {diagnose.lack_of_modules([outcome.tail]) or failures.last_error(outcome)}"
    if silent := unreported_call(tracker):
        return silent
    if has_a_pass or (tracker.splits is not None and (cases or tracker.splits)):  # other shards can have the passes
        return None
    if tracker.left_out:  # whether the run has checked anything is judged for all its suites together
        return None
    if any(case.needs_gpu for case in cases):  # the reports list the suite as left out
        return None
    if not cases:
        return "no test ran. Use pytest, or name the runner's report with `junit`"
    if any(case.excused for case in cases):
        return "no test passed"
    return f"no test ran: all {len(cases)} were skipped or unsupported"


def _for_lack_of_modules(cases: Sequence[Case]) -> str:
    messages = [case.message for case in cases if case.blocks]
    lacking = [each for each in messages if diagnose.missing_modules([each])]
    if not lacking:
        return ""
    which = "" if len(lacking) == len(messages) else f"for {len(lacking)} of them "
    return f": {which}{diagnose.lack_of_modules(lacking)}"
