"""The life of a worker: it runs the jobs that it is sent, and answers each with pytest's reports."""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import os
import random
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import IO, Any, NoReturn

import pytest

from fa_ci.worker import allowance, pulse, reach
from fa_ci.worker.evidence import watching
from fa_ci.worker.pool import internals
from fa_ci.worker.sanitizer import reporting

ASK_FOR_THE_STACK = signal.SIGRTMAX - 1  # no test is likely to use it

# They run in each new worker. What they enter lasts for its life.
at_the_start: list[Callable[[contextlib.ExitStack], object]] = []


@dataclass(frozen=True)
class Job:
    number: int  # of its test
    after: Sequence[int] = ()  # the tests to run first, whose reports are dropped
    random_state: Any = None  # to start from
    is_a_retry: bool = False
    seconds_for_extras: float | None = None
    # Runs the test in another way. It gets the test and a function that runs it, and its result goes into the answer.
    manner: Callable[[pytest.Item, Callable[[], list[Any]]], Any] | None = None


@dataclass
class Answer:
    reports: list[dict[str, Any]] = field(default_factory=list)
    late_reports: list[dict[str, Any]] = field(default_factory=list)  # of fixtures that outlasted their last test
    random_state: Any = None  # at the start of a test that failed
    exit: tuple[str, int | None] | None = None  # of `pytest.exit`
    result: Any = None  # of its manner
    imported: list[str] = field(default_factory=list)


# Tests import these late, which takes seconds. Once one worker has needed them, later ones are forked with them.
LARGE_MODULES = ("torch", "triton", "torch.testing", "torch._dynamo", "torch._inductor.compile_fx")


def serve(
    session: pytest.Session, items: Sequence[pytest.Item], parent: Connection, signs: memoryview, last_words: IO[str]
) -> NoReturn:
    code = 1
    try:
        atexit._clear()  # the parent's handlers are for the parent to run
        pulse.signs = signs
        faulthandler.enable(last_words)
        faulthandler.register(ASK_FOR_THE_STACK, last_words, all_threads=False)
        if "torch" in sys.modules:  # OpenMP's threads do not survive a fork, and the cores are shared out anyway
            sys.modules["torch"].set_num_threads(1)
        internals.part_from_the_parent(session.config)
        with contextlib.ExitStack() as resources:
            for prepare in at_the_start:
                prepare(resources)
            worker = _Worker(session, items)
            while job := parent.recv():
                parent.send(worker.do(job))
            answer = worker.finish()
        atexit._run_exitfuncs()
        parent.send(answer)
        code = 0
    except BaseException:
        traceback.print_exc(file=last_words)
        last_words.flush()
    finally:
        os._exit(code)


class _Worker:
    def __init__(self, session: pytest.Session, items: Sequence[pytest.Item]) -> None:
        self._session, self._items = session, items
        self._reports: list[Any] = []
        self._last: pytest.Item | None = None
        session.config.pluginmanager.register(self)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    def do(self, job: Job) -> Answer:
        answer, item = Answer(), self._items[job.number]
        allowance.ends_at = None if job.seconds_for_extras is None else time.time() + job.seconds_for_extras
        try:
            with reporting.muted():
                for number in job.after:
                    self._leave_for(self._items[number])
                    self._run(self._items[number])
            answer.late_reports = self._leave_for(item)
            if job.random_state:
                _set_random_state(job.random_state)
            state = _random_state()
            if job.manner:
                answer.result = job.manner(item, lambda: self._run(item))
            elif job.is_a_retry:
                with watching.comparisons(), reporting.muted():  # its findings have been told
                    self._run(item)
            else:
                self._run(item)
            answer.random_state = state if any(each.failed for each in self._reports) else None
        except pytest.exit.Exception as stop:
            answer.exit = stop.msg, stop.returncode
        answer.reports = list(self._as_data(self._reports))
        answer.imported = [name for name in LARGE_MODULES if name in sys.modules]
        return answer

    def finish(self) -> Answer:
        of_its_file = self._leave_for(self._session)
        return Answer(late_reports=of_its_file + [each | {"is_of_the_session": True} for each in self._leave_for(None)])

    def _run(self, item: pytest.Item) -> list[Any]:
        self._reports, self._last = [], item
        reach.forget()
        # The next test is not chosen yet. Naming the parent in its place keeps the fixtures that they may share.
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=item.parent)
        sys.stdout.flush()
        return self._reports

    def _leave_for(self, item: pytest.Item | pytest.Session | None) -> list[dict[str, Any]]:
        call = pytest.CallInfo.from_call(lambda: internals.tear_down_for(self._session, item), "teardown")
        if not (call.excinfo and self._last):
            return []
        return list(self._as_data([self._last.ihook.pytest_runtest_makereport(item=self._last, call=call)]))

    def _as_data(self, reports: Sequence[Any]) -> Iterator[dict[str, Any]]:
        config = self._session.config
        for report in reports:
            report.user_properties = [(name, str(value)) for name, value in report.user_properties]
            yield config.hook.pytest_report_to_serializable(config=config, report=report)


def _random_state() -> tuple[Any, Any, Any]:
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy.random")
    of_torch = None
    if torch:
        with torch._C.DisableTorchFunction():
            of_torch = torch.default_generator.get_state().numpy().tobytes()
    return random.getstate(), numpy and numpy.get_state(), of_torch


def _set_random_state(state: tuple[Any, Any, Any]) -> None:
    of_python, of_numpy, of_torch = state
    random.setstate(of_python)
    if of_numpy:
        __import__("numpy").random.set_state(of_numpy)
    if of_torch:
        torch = __import__("torch")
        with torch._C.DisableTorchFunction():
            torch.default_generator.set_state(torch.frombuffer(bytearray(of_torch), dtype=torch.uint8))
