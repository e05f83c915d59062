"""Decides for which launches the compiled code is checked, and checks it.

Each configuration is checked at its first launch, and again at one that is much larger, whose loops run for longer.
"""

from __future__ import annotations

import hashlib
import os
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from fa_ci.records.events import CodeChecked
from fa_ci.records.messages import emit
from fa_ci.records.result import CodeCheck, CodeOutcome
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.targets import Emulation
from fa_ci.worker import pulse
from fa_ci.worker.executors.compiled.programs import Program
from fa_ci.worker.executors.reports import Report
from fa_ci.worker.isolation import CompileError
from fa_ci.worker.launches import compiling, from_compiled_code
from fa_ci.worker.launches.launch import Contents, Launch
from fa_ci.worker.launches.specialising import Specialisation
from fa_ci.worker.sanitizer import reporting
from fa_ci.worker.sanitizer.compiled import telling
from fa_ci.worker.sanitizer.compiled.comparing import Sample
from fa_ci.worker.tracebacks import statements

MOST_BYTES = 256 << 20  # of a launch's tensors, which are copied several times
_MUCH_LARGER = 8  # times the bytes
_MOST_TRIES = 16  # for one configuration, whose first launches can be idle
# Under a budget, checks take this share of a process's time. The first of each kernel, and a changed one, get more.
_SHARE, _SHARE_FOR_A_NEW_KERNEL, _SHARE_FOR_A_CHANGED_KERNEL = 0.2, 0.35, 0.7


@dataclass
class _Configuration:
    digest: str
    tries: int = 0
    checked_bytes: int = 0
    is_settled: bool = False  # no other launch would show more
    misfit: Program | None = None
    told: set[CodeOutcome] = field(default_factory=set)


@dataclass
class _Process:
    started: float = field(default_factory=time.monotonic)
    seconds_spent: float = 0.0
    kernels: set[str] = field(default_factory=set)  # that have had a check


_configurations: weakref.WeakKeyDictionary[Specialisation, _Configuration] = weakref.WeakKeyDictionary()
_processes: dict[int, _Process] = {}


def _process() -> _Process:
    return _processes.setdefault(os.getpid(), _Process())


@contextmanager
def _timed() -> Iterator[None]:
    process, start = _process(), time.monotonic()
    try:
        with pulse.extra():
            yield
    finally:
        process.seconds_spent += time.monotonic() - start


def _has_time_for(kernel: str) -> bool:
    orders, process = SuiteOrders.current(), _process()
    selection = orders and orders.selection
    if not (orders and selection and selection.ends_at):
        return True
    share = _SHARE if kernel in process.kernels else _SHARE_FOR_A_NEW_KERNEL
    if orders.only is not None:  # these few tests are to show something again
        share = 1
    elif selection.focus and kernel in selection.focus.kernels:
        share = _SHARE_FOR_A_CHANGED_KERNEL
    is_a_changed_kernels_first = share == _SHARE_FOR_A_CHANGED_KERNEL and kernel not in process.kernels
    seconds = time.monotonic() - process.started + selection.budget / 10  # a head start, for a suite that ends early
    return not selection.is_over and (is_a_changed_kernels_first or process.seconds_spent <= share * seconds)


class Check:
    """The check of one launch. It is made before the launch runs from its source, and finished after that."""

    def __init__(self, launch: Launch, emulation: Emulation, *, has_alternatives: bool) -> None:
        """With `has_alternatives`, an autotuner would pass over the configuration if it did not fit."""
        self._launch, self._emulation = launch, emulation
        specialisation = launch.specialisation
        if specialisation not in _configurations:
            identity = f"{specialisation.source.hash()}{sorted(specialisation.options.items())}"
            _configurations[specialisation] = _Configuration(hashlib.sha256(identity.encode()).hexdigest()[:12])
        self._configuration = _configurations[specialisation]
        self._program: Program | None = None
        self._start: Contents = {}
        if self._is_due():
            with _timed():
                self._prepare()
        if self._configuration.misfit and not has_alternatives:
            if statements.is_caught("OutOfResources"):  # the program goes on to smaller tiles, as it would on a GPU
                raise from_compiled_code.out_of_resources(launch, self._configuration.misfit)
            self.report_misfit()

    @property
    def may_fit(self) -> bool:
        return self._configuration.misfit is None

    def report_misfit(self) -> None:
        if self._emulation.reports_misfits and self._configuration.misfit and not reporting.is_muted():
            with _timed():
                telling.of_a_misfit(self._launch, self._configuration.misfit)

    def _is_due(self) -> bool:
        configuration, launch = self._configuration, self._launch
        if configuration.is_settled or reporting.is_muted() or _is_paused or min(launch.grid) <= 0:
            return False
        size = sum(each.size for each in launch.memory.regions)
        if configuration.tries >= _MOST_TRIES or size < _MUCH_LARGER * configuration.checked_bytes:
            return False
        if not _has_time_for(launch.kernel.__name__):
            self._tell("no-time")
            return False
        return True

    def _prepare(self) -> None:
        launch, configuration = self._launch, self._configuration
        _process().kernels.add(launch.kernel.__name__)
        configuration.tries += 1
        try:
            program = compiling.program_of(launch.specialisation)
        except CompileError as error:
            self._settle("unfit")
            if self._emulation.reports_misfits:
                telling.of_a_crash(launch, error)
            return
        except compiling.UntranslatableError as error:
            self._settle("gap", str(error))
            return
        if not program.library:
            configuration.misfit = program
            self._settle("unfit")
        elif from_compiled_code.prints(launch):
            self._settle("gap", "tl.device_print")
        elif sum(map(len, launch.storages().values())) > MOST_BYTES:
            self._tell("too-large")
        else:
            self._program, self._start = program, launch.snapshot()

    def finish(self, report: Report) -> None:
        """`report` is that of the whole launch from its source, or of the same launch in another configuration."""
        if self._program is None:
            return
        if report.has_reached_unknown_memory or self._launch.storages().keys() != self._start.keys():
            self._tell("undefined")  # the snapshot lacks some of its memory
            return
        with _timed():
            end = self._launch.snapshot()
            try:
                self._compare(self._program, report.work)
            finally:
                self._launch.restore(end)

    def _compare(self, program: Program, work: int) -> None:
        sample = Sample(self._launch, self._start, work)
        if not sample.is_defined:
            self._tell("undefined")
            return
        verdict = sample.judge(program)
        if verdict.is_a_fault:
            self._settle("ran")
            telling.of_wrong_code(self._launch, sample, verdict)
        elif verdict.gap:
            self._settle("gap", verdict.gap)
        elif verdict.depends_on_the_order or sample.is_idle:
            self._tell("idle" if sample.is_idle else "undefined")
        else:
            self._configuration.checked_bytes = sum(each.size for each in self._launch.memory.regions)
            self._tell("ran")

    def _settle(self, outcome: CodeOutcome, subject: str = "") -> None:
        self._configuration.is_settled = True
        self._tell(outcome, subject)

    def _tell(self, outcome: CodeOutcome, subject: str = "") -> None:
        if outcome not in self._configuration.told:
            self._configuration.told.add(outcome)
            emit(CodeChecked(CodeCheck(self._launch.kernel.__name__, self._configuration.digest, outcome, subject)))


_is_paused = False


@contextmanager
def paused() -> Iterator[None]:
    """Check none of the launches that fa-ci makes up. Compiling for each of them would leave no time for others."""
    global _is_paused
    was_paused, _is_paused = _is_paused, True
    try:
        yield
    finally:
        _is_paused = was_paused
