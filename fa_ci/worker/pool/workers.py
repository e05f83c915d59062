"""Forks workers, gives them jobs, and stops those that take too long or too much memory."""

from __future__ import annotations

import contextlib
import gc
import importlib
import multiprocessing
import multiprocessing.connection
import os
import re
import signal
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pytest

from fa_ci.records import cgroups
from fa_ci.records.events import Compiled, Found, Launched
from fa_ci.records.messages import Reader
from fa_ci.records.result import Finding
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.targets import Emulation
from fa_ci.records.variables import EVENTS_VARIABLE, value_of
from fa_ci.worker import isolation, processes, pulse
from fa_ci.worker.pool import internals, serving
from fa_ci.worker.pool.rows import Test
from fa_ci.worker.pool.serving import Answer, Job
from fa_ci.worker.pool.watch import Watch

_POLL_SECONDS = 0.1
_SHORT_SILENCE = 2.0  # seconds. After a longer one a test is not stopped as slow, since it may turn out to hang
_SHARE_FOR_A_HANG = 0.2  # of the budget: so long a silence is a hang, even before the suite's `timeout`
_LEAST_SECONDS_FOR_A_HANG = 5.0
_MOST_SPARE_BYTES = 3 << 29
_LARGE_BYTES = 1 << 30  # a smaller worker is not why the memory runs out
_IS_COMPILING = re.compile(r"/torch/_(dynamo|inductor|functorch)/|/sympy/|<frozen importlib")

# slow: it ran into its limit while it was getting on. large: the memory ran out.
Ending = Literal["done", "crashed", "hung", "slow", "large"]


@dataclass
class Outcome:
    test: Test
    job: Job
    ending: Ending
    seconds: float
    history: list[int]  # the tests that its worker had run before
    had_company: bool  # other tests ran at the same time
    answer: Answer = field(default_factory=Answer)
    cause: str = ""  # of a crash or a hang
    last_words: str = ""
    launches: list[Launched] = field(default_factory=list)


class _Worker:
    def __init__(self, session: pytest.Session, items: Sequence[pytest.Item]) -> None:
        self.connection, its_end = multiprocessing.Pipe()
        self.signs = pulse.new()
        self.history: list[int] = []
        self._last_words = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._code: int | None = None
        sys.stdout.flush()
        gc.freeze()  # else the collector would make the fork copy all of its parent's memory
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about threads, none of which the fork needs
            self.pid = os.fork()
        if self.pid == 0:
            self.connection.close()
            serving.serve(session, items, its_end, self.signs, self._last_words)
        its_end.close()

    @property
    def code(self) -> int | None:
        if self._code is None and (status := os.waitpid(self.pid, os.WNOHANG))[0]:
            self._code = os.waitstatus_to_exitcode(status[1])
        return self._code

    def answer(self) -> Answer | None:
        with contextlib.suppress(EOFError, OSError):  # it has died
            answer: Answer | None = self.connection.recv() if self.connection.poll() else None
            return answer
        return None

    def last_words(self) -> str:
        """Return what it wrote as it died. One that is alive is asked for its stack."""
        if self.code is None:
            os.kill(self.pid, serving.ASK_FOR_THE_STACK)
            time.sleep(0.2)
        self._last_words.seek(0)
        return self._last_words.read()

    def kill(self) -> None:
        if self.code is None:
            for pid in processes.family(self.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
            self._code = -signal.SIGKILL
        self.connection.close()
        self._last_words.close()


@dataclass(eq=False)
class _Running:
    worker: _Worker
    test: Test
    job: Job
    is_over: Callable[[float], bool]  # given its seconds so far
    watch: Watch
    oom_kills: int
    had_company: bool = False


class Pool:
    def __init__(self, session: pytest.Session, items: Sequence[pytest.Item], orders: SuiteOrders) -> None:
        self._session, self._items, self._orders = session, items, orders
        self.late_reports: list[Any] = []
        self.has_found_errors = False
        self.findings: list[Finding] = []  # one of each
        self.running: list[_Running] = []
        self._idle: list[_Worker] = []
        self._imported: dict[str, None] = {}
        events = value_of(EVENTS_VARIABLE)
        self._events = Reader(Path(events)) if events else None
        self._launches: dict[str, list[Launched]] = defaultdict(list)
        self._spare_bytes = min(_MOST_SPARE_BYTES, cgroups.free_memory() // 8)
        self._oom_kills = cgroups.oom_kills()
        self._memory_checked = 0.0
        selection, emulation = orders.selection, Emulation.current()
        self._is_compiling = emulation is not None and emulation.mode == "compile"
        self._has_a_budget = bool(selection and selection.ends_at)
        self._longest_silence = orders.timeout
        if selection and selection.ends_at:
            self._longest_silence = max(selection.budget * _SHARE_FOR_A_HANG, _LEAST_SECONDS_FOR_A_HANG)
        internals.prepare_to_fork(session.config)

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in [*self._idle, *(each.worker for each in self.running)]:
            worker.kill()

    def start(self, test: Test, job: Job, is_over: Callable[[float], bool]) -> None:
        """The worker whose last test was the nearest may still have its fixtures and its kernels."""
        for dead in [each for each in self._idle if each.code is not None]:
            self._idle.remove(dead)
            dead.kill()
        self._idle.sort(key=lambda each: -abs(test.number - each.history[-1]))
        worker = self._idle.pop() if self._idle else self._fork()
        with contextlib.suppress(OSError):  # it has died, which the next poll shows
            worker.connection.send(job)
        self.running.append(_Running(worker, test, job, is_over, Watch(worker.pid, worker.signs), self._oom_kills))
        for each in self.running:
            each.had_company |= len(self.running) > 1

    def run_alone(self, test: Test, job: Job, is_over: Callable[[float], bool]) -> Outcome:
        """Run one job in a fresh worker, while no other is alive."""
        self.dismiss_the_idle()
        self.start(test, job, is_over)
        while not (outcomes := self.poll()):
            pass
        return outcomes[0]

    def poll(self, *, must_end: bool = False) -> list[Outcome]:
        """Wait a moment, and return the jobs that have ended. With `must_end`, that is all of them."""
        multiprocessing.connection.wait([each.worker.connection for each in self.running], _POLL_SECONDS)
        too_large = self._largest_if_memory_is_short()
        looked_at = [(each, self._look_at(each, each is too_large, must_end)) for each in self.running]
        self.running = [each for each, outcome in looked_at if outcome is None]
        outcomes = [outcome for _, outcome in looked_at if outcome]
        self._read_events()
        for outcome in outcomes:
            outcome.launches = self._launches.pop(outcome.test.name, [])
        return outcomes

    def dismiss_the_idle(self) -> None:
        """Let them finish their fixtures."""
        for worker in self._idle:
            with contextlib.suppress(OSError):
                worker.connection.send(None)
        while self._idle:
            worker = self._idle.pop()
            worker.connection.poll(min(self._orders.timeout, self._longest_silence))
            self.late_reports += (worker.answer() or Answer()).late_reports
            worker.kill()

    def _fork(self) -> _Worker:
        for name in self._imported:
            with contextlib.suppress(ImportError):  # a test has put it there by hand
                importlib.import_module(name)
        if self._is_compiling and "triton.compiler" in sys.modules:
            isolation.hash_triton()
        return _Worker(self._session, self._items)

    def _read_events(self) -> None:
        for event in self._events.read() if self._events else ():
            if isinstance(event, Launched):
                self._launches[event.test].append(event)
            elif isinstance(event, Found) and event.finding.blocks:
                if not any(
                    (each.source, each.argument, each.kind)
                    == (event.finding.source, event.finding.argument, event.finding.kind)
                    for each in self.findings
                ):
                    self.findings.append(event.finding)
                self.has_found_errors |= event.finding.kernel not in self._orders.known
            elif isinstance(event, Compiled) and event.kernel.blocks:
                self.has_found_errors |= event.kernel.name not in self._orders.known

    def _largest_if_memory_is_short(self) -> _Running | None:
        """With no budget, a test that runs alone may take what it can get."""
        if time.monotonic() - self._memory_checked < _POLL_SECONDS or len(self.running) + self._has_a_budget < 2:
            return None
        self._memory_checked = time.monotonic()
        if cgroups.free_memory() >= self._spare_bytes:
            return None
        sizes = {each: sum(one.bytes for one in processes.family(each.worker.pid).values()) for each in self.running}
        return max((each for each in sizes if sizes[each] > _LARGE_BYTES), key=sizes.__getitem__, default=None)

    def _look_at(self, running: _Running, is_too_large: bool, must_end: bool) -> Outcome | None:
        worker, watch = running.worker, running.watch
        has_died = worker.code is not None  # first, since it can answer and then die
        outcome = Outcome(running.test, running.job, "done", watch.seconds, worker.history, running.had_company)
        if answer := worker.answer():
            outcome.answer, worker.history = answer, [*worker.history[-1000:], running.test.number]
            self.late_reports += answer.late_reports
            self._imported |= dict.fromkeys(answer.imported)
            self._idle.append(worker)
            return outcome
        watch.look()
        is_late = watch.seconds >= self._orders.timeout
        if has_died:
            self._oom_kills = cgroups.oom_kills()
            is_starved = worker.code == -signal.SIGKILL and self._oom_kills > running.oom_kills
            outcome.ending, outcome.cause = "large" if is_starved else "crashed", _how_it_died(worker.code or 0)
            outcome.last_words = worker.last_words()
        elif is_too_large:
            outcome.ending = "large"
        elif is_late and watch.is_slow_to_emulate:
            outcome.ending = "slow"
        elif is_late or watch.seconds_of_silence >= self._longest_silence:
            outcome.last_words = f"Timeout ({watch.seconds:.0f} s)\n{worker.last_words()}"
            outcome.ending = "slow" if _IS_COMPILING.search(outcome.last_words[:1500]) and not is_late else "hung"
            outcome.cause = f"no result after {self._orders.timeout if is_late else self._longest_silence:g} s"
        elif must_end or (
            running.is_over(watch.seconds - watch.seconds_of_extras)
            and (running.job.manner or watch.seconds_of_silence < _SHORT_SILENCE)
        ):
            outcome.ending = "slow"
        else:
            return None
        worker.kill()
        return outcome


def _how_it_died(code: int) -> str:
    return (
        f"the process was killed by {signal.Signals(-code).name}"
        if code < 0
        else f"the process exited with code {code}"
    )
