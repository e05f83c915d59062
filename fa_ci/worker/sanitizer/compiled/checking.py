"""Decides for which launches the compiled code is checked, and checks it.

Each configuration is checked at its first launch. Other sizes take other paths through its loops, so it is checked
again at a few small launches with other integers, and at one that is much larger.
"""

from __future__ import annotations

import functools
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
from fa_ci.worker.sanitizer import reporting, snapshots
from fa_ci.worker.sanitizer.compiled import telling
from fa_ci.worker.sanitizer.compiled.comparing import Sample
from fa_ci.worker.tracebacks import statements

_MUCH_LARGER = 8  # times the bytes
_SMALL_BYTES, _SMALL_LAUNCHES = 1 << 20, 6
_MOST_TRIES = 16  # for one configuration, whose first launches can be idle
# Under a budget, checks take this share of a process's time. The first of each kernel, and a changed one, get more.
_SHARE, _SHARE_FOR_A_NEW_KERNEL, _SHARE_FOR_A_CHANGED_KERNEL = 0.2, 0.35, 0.5


@dataclass
class _Configuration:
    digest: str
    tries: int = 0
    checked_bytes: int = 0
    checked_integers: set[tuple[int, ...]] = field(default_factory=set)  # the grid and the arguments of each launch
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
def timed() -> Iterator[None]:
    process, start = _process(), time.monotonic()
    spent_before = process.seconds_spent  # a block within this one adds its own part meanwhile
    try:
        with pulse.extra():
            yield
    finally:
        process.seconds_spent = spent_before + time.monotonic() - start


def _has_time_for(kernel: str) -> bool:
    orders, process = SuiteOrders.current(), _process()
    selection = orders and orders.selection
    if not (orders and selection and selection.ends_at):
        return True
    if selection.code_checks_of is not None and kernel not in selection.code_checks_of:
        return False
    share = _SHARE if kernel in process.kernels else _SHARE_FOR_A_NEW_KERNEL
    if orders.only is not None:  # these few tests are to show something again
        share = 1
    elif selection.focus and kernel in selection.focus.kernels:
        share = _SHARE_FOR_A_CHANGED_KERNEL
    is_a_changed_kernels_first = share == _SHARE_FOR_A_CHANGED_KERNEL and kernel not in process.kernels
    seconds = time.monotonic() - process.started + selection.budget / 10  # a head start, for a suite that ends early
    return not selection.is_over and (is_a_changed_kernels_first or process.seconds_spent <= share * seconds)


def wants_a_sample_of(kernel: str, settings: str) -> bool:
    """Say whether an autotuner's configuration is to be launched for a check, since even that takes time."""
    if reporting.is_muted() or _is_paused:
        return False
    if not (has_time := _has_time_for(kernel)):
        _tell_of_no_time(kernel, settings)
    return has_time


@functools.cache
def _tell_of_no_time(kernel: str, settings: str) -> None:
    emit(CodeChecked(CodeCheck(kernel, _digest(f"{kernel} {settings}"), "no-time")))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


class Check:
    """The check of one launch. It is made before the launch runs from its source, and finished after that."""

    def __init__(self, launch: Launch, emulation: Emulation, *, has_alternatives: bool) -> None:
        """With `has_alternatives`, an autotuner would pass over the configuration if it did not fit."""
        self._launch, self._emulation = launch, emulation
        specialisation = launch.specialisation
        if specialisation not in _configurations:
            identity = f"{specialisation.source.hash()}{sorted(specialisation.options.items())}"
            _configurations[specialisation] = _Configuration(_digest(identity))
        self._configuration = _configurations[specialisation]
        self._program: Program | None = None
        self._start: Contents = {}
        if self._is_due():
            with timed():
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
            with timed():
                telling.of_a_misfit(self._launch, self._configuration.misfit)

    def _is_due(self) -> bool:
        configuration, launch = self._configuration, self._launch
        if configuration.is_settled or reporting.is_muted() or _is_paused or min(launch.grid) <= 0:
            return False
        size, checked = self._size(), configuration.checked_integers
        is_another_small_one = (
            size <= _SMALL_BYTES and len(checked) < _SMALL_LAUNCHES and self._integers() not in checked
        )
        is_much_larger = size >= _MUCH_LARGER * configuration.checked_bytes
        if configuration.tries >= _MOST_TRIES or not (is_another_small_one or is_much_larger):
            return False
        if not _has_time_for(launch.kernel.__name__):
            self._tell("no-time")
            return False
        return True

    def _size(self) -> int:
        return sum(each.size for each in self._launch.memory.regions)

    def _integers(self) -> tuple[int, ...]:
        return (*self._launch.grid, *(each for each in self._launch.arguments.values() if isinstance(each, int)))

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
        elif launch.bytes_of_a_snapshot() > snapshots.MOST_BYTES:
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
        with timed():
            end = self._launch.snapshot()
            try:
                self._compare(self._program, report)
            finally:
                self._launch.restore(end)

    def _compare(self, program: Program, whole: Report) -> None:
        sample = Sample(self._launch, self._start, whole)
        if not sample.is_defined:
            self._tell("undefined")
            return
        verdict = sample.judge(program)
        if verdict.is_a_fault:
            self._settle("ran")
            telling.of_wrong_code(self._launch, sample, verdict)
        elif verdict.gap:
            self._settle("gap", verdict.gap)
        elif verdict.is_undefined or sample.is_idle:
            self._tell("undefined" if verdict.is_undefined else "idle")
        else:
            self._configuration.checked_bytes = max(self._configuration.checked_bytes, self._size())
            self._configuration.checked_integers.add(self._integers())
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
