"""Runs the conformance suite in several processes, each restarted when a case takes it down."""

import os
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from fa_ci.analysis import features
from fa_ci.execution.commands import Outcome
from fa_ci.records.apis import Precision
from fa_ci.records.conformance import MLA, SUITE, Spec
from fa_ci.records.events import ConventionChosen, Event, Shrunk, Substituted, of_kind
from fa_ci.records.result import BROKEN
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.targets import Emulation
from fa_ci.runs import suites
from fa_ci.runs.launcher import Launcher
from fa_ci.runs.suites import Tracker

CASE_SECONDS = 300.0
MAX_PROCESSES = 16
_SECONDS_TO_START = 5  # another process, with its imports
_A_CASE_FAILED = 1  # the worker's exit code


@dataclass(frozen=True)
class Conformance:
    module: str
    api: str | None  # as the worker's `--api` takes it
    tier: str
    unsupported: Sequence[str] = ()
    required: Sequence[str] = ()
    precision: Precision | None = None
    cases: Sequence[str] = ()
    timeout: float = CASE_SECONDS
    processes: int | None = None

    def judging_options(self) -> list[str]:
        """Return the options that decide how a case ends. `fa-ci conform` and the worker take the same."""
        options = [("--api", self.api), ("--precision", self.precision)]
        options += [("--unsupported", name) for name in self.unsupported]
        return _words(options)

    def run(
        self,
        launcher: Launcher,
        emulation: Emulation | None,
        repeat: Callable[[str], str],
        tracker: Tracker,
        orders: SuiteOrders,
        beside: Callable[[], None] | None = None,
    ) -> Outcome:
        """Return the worst outcome of the processes.

        `repeat` makes a command of the options for one case. `beside` is other work, which gets one of the cores first.
        """
        claims = launcher.new_folder()
        options = [("--tier", self.tier), ("--claims", str(claims))]
        options += [("--case", case) for case in self.cases] + [("--require", name) for name in self.required]
        argv = launcher.worker_module(SUITE, self.module, *self.judging_options(), *_words(options))
        # Threads of their own would only make the processes fight for the cores.
        single = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"), "1")
        launcher = replace(launcher, variables=single | dict(launcher.variables))
        events: list[Event] = []

        def on_other(event: Event) -> None:
            events.append(event)
            tracker.on_other(event)

        def work(name: int) -> Outcome:
            with tracker.log.apart(f"process {name}") as log:
                own = replace(tracker, log=log, running={}, on_other=on_other)
                return suites.supervise(launcher, [*argv, "--name", str(name)], emulation, own, orders)

        def work_later(other_work: Callable[[], None]) -> Outcome:
            start = time.monotonic()
            other_work()
            done, left = len(tracker.finished), len(tracker.cases) - len(tracker.finished)
            is_nearly_done = count > 1 and done > 0 and (time.monotonic() - start) * left / done < _SECONDS_TO_START
            return Outcome(0) if is_nearly_done else work(0)

        named = len(orders.only or self.cases) or MAX_PROCESSES
        count = (
            min(self.processes, len(orders.only or ()) or self.processes)
            if self.processes
            else min(len(os.sched_getaffinity(0)), MAX_PROCESSES, named)
        )
        first = partial(work_later, beside) if beside else partial(work, 0)
        outcomes = suites.in_parallel(count, [first, *(partial(work, name) for name in range(1, count))])
        self._annotate(tracker, events, repeat)
        return max(outcomes, key=lambda outcome: abs(outcome.code))

    def problem(self, tracker: Tracker, outcome: Outcome) -> str | None:
        """Say why the suite has not passed."""
        if outcome.code == _A_CASE_FAILED and any(case.excused for case in tracker.cases.values()):
            outcome = Outcome(0)
        # A shard has too few cases to say which feature is lacking, so that is left to the merge.
        required = self.required if tracker.splits is None else [name for name in self.required if name == "all"]
        lacking = features.missing(list(tracker.cases.values()), required, is_partial=bool(tracker.left_out))
        problem = suites.problem(tracker, outcome)
        return problem or (f"required, but unsupported or never run: {', '.join(lacking)}" if lacking else None)

    def _annotate(self, tracker: Tracker, events: list[Event], repeat: Callable[[str], str]) -> None:
        api = next((each.api for each in of_kind(ConventionChosen, events)), "flash-attn")
        smallest = {each.id: each for each in of_kind(Shrunk, events)}
        substitutes = {each.id: each.by for each in of_kind(Substituted, events)}
        for name, case in tracker.cases.items():
            case.features, case.tried_as = Spec.parse(name).features(api), substitutes.get(name, "")
            if found := smallest.get(name):
                cause, _, rest = case.message.partition("\n\n")
                smaller = found.message.partition("\n\n")[0]
                case.message = (
                    f"{cause}\nThe smallest failing case found is {found.smallest}\n{smaller}\n\n{rest}".strip()
                )
            if case.status in BROKEN:
                # A case of MLA that raises is a failure only where the feature is required.
                required = [("--require", each) for each in MLA.intersection(self.required, case.features)]
                case.repeat = repeat(shlex.join([*_words(required), "--case", found.smallest if found else name]))


def _words(options: Sequence[tuple[str, str | None]]) -> list[str]:
    return [word for option, value in options if value for word in (option, value)]
