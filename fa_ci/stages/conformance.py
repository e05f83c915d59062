"""Runs the conformance suite in several processes, each restarted when a case takes it down."""

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from fa_ci.analysis import features
from fa_ci.execution.commands import Outcome
from fa_ci.records.conformance import SUITE, Spec
from fa_ci.records.events import Event, Shrunk
from fa_ci.records.result import BROKEN
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.targets import Emulation
from fa_ci.runs import suites
from fa_ci.runs.launcher import Launcher
from fa_ci.runs.suites import Tracker

CASE_SECONDS = 300.0
MAX_PROCESSES = 16
_A_CASE_FAILED = 1  # the worker's exit code


@dataclass(frozen=True)
class Conformance:
    module: str
    api: str | None
    tier: str
    unsupported: Sequence[str] = ()
    required: Sequence[str] = ()
    cases: Sequence[str] = ()
    timeout: float = CASE_SECONDS
    processes: int | None = None

    def run(
        self,
        launcher: Launcher,
        emulation: Emulation | None,
        repeat: Callable[[str], str],
        tracker: Tracker,
        orders: SuiteOrders,
    ) -> Outcome:
        """Return the worst outcome of the processes. `repeat` gives the command that runs one case again."""
        claims = launcher.new_folder()
        options = [("--api", self.api), ("--tier", self.tier), ("--claims", str(claims))]
        options += [("--case", case) for case in self.cases] + [("--unsupported", name) for name in self.unsupported]
        argv = launcher.worker_module(
            SUITE, self.module, *(word for o, value in options if value for word in (o, value))
        )
        # Threads of their own would only make the processes fight for the cores.
        single = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"), "1")
        launcher = replace(launcher, variables=single | dict(launcher.variables))
        smallest: dict[str, Shrunk] = {}

        def on_other(event: Event) -> None:
            if isinstance(event, Shrunk):
                smallest[event.id] = event
            tracker.on_other(event)

        def work(name: int) -> Outcome:
            with tracker.log.apart(f"process {name}") as log:
                own = replace(tracker, log=log, running={}, on_other=on_other)
                return suites.supervise(launcher, [*argv, "--name", str(name)], emulation, own, orders)

        named = len(orders.only or self.cases) or MAX_PROCESSES
        count = self.processes or min(len(os.sched_getaffinity(0)), MAX_PROCESSES, named)
        outcomes = suites.in_parallel(count, [partial(work, name) for name in range(count)])
        self._annotate(tracker, smallest, repeat)
        return max(outcomes, key=lambda outcome: abs(outcome.code))

    def problem(self, tracker: Tracker, outcome: Outcome) -> str | None:
        """Say why the suite has not passed."""
        if outcome.code == _A_CASE_FAILED and any(case.excused for case in tracker.cases.values()):
            outcome = Outcome(0)
        # A shard has too few cases to say which feature is lacking, so that is left to the merge.
        required = self.required if tracker.splits is None else [name for name in self.required if name == "all"]
        lacking = features.missing(list(tracker.cases.values()), required)
        problem = suites.problem(tracker, outcome)
        return problem or (f"required, but unsupported or never run: {', '.join(lacking)}" if lacking else None)

    def _annotate(self, tracker: Tracker, smallest: dict[str, Shrunk], repeat: Callable[[str], str]) -> None:
        for name, case in tracker.cases.items():
            case.features = Spec.parse(name).features()
            if found := smallest.get(name):
                cause, _, rest = case.message.partition("\n\n")
                smaller = tracker.log.redact(found.message).partition("\n\n")[0]
                case.message = (
                    f"{cause}\nThe smallest failing case found is {found.smallest}\n{smaller}\n\n{rest}".strip()
                )
            if case.status in BROKEN:
                case.repeat = repeat(shlex.quote(found.smallest if found else name))
