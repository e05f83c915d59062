"""Compiles in forked children, so that a crash of the compiler is a finding, and so that all cores can work.

A child leaves its work in Triton's cache, from where the parent loads it.
"""

import faulthandler
import importlib
import json
import multiprocessing.connection
import os
import re
import resource
import signal
import tempfile
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, NoReturn, TypeVar

from fa_ci.records.events import Compiling, WorkerFault
from fa_ci.records.messages import emit
from fa_ci.records.targets import Emulation
from fa_ci.records.text import clip
from fa_ci.worker.tracebacks import places
from fa_ci.worker.tracebacks.failures import cause as cause_of

T = TypeVar("T")
Work = Callable[[], object]

# The errors for which Triton's autotuner skips a configuration.
_SKIPPABLE = ("CompileTimeAssertionFailure", "PTXASError", "OutOfResources")


class CompileError(Exception):
    def __init__(self, message: str, skippable: bool = False, is_of_a_pass: bool = False) -> None:
        super().__init__(message)
        self.skippable = skippable
        self.is_of_a_pass = is_of_a_pass  # or a crash. The front end has found nothing wrong with the source


class _Postponed(BaseException):
    """Leaves a call that needs the compiler. No handler of Triton's or torch's may take it for an error."""

    def __init__(self, key: str, work: Work) -> None:
        self.key, self.work = key, work


class _State(threading.local):
    postpones = False


_state = _State()
_outcomes: dict[str, CompileError | None] = {}  # of all that a child has compiled


def isolated(compile_kernel: Callable[..., Any]) -> Callable[..., Any]:
    def compile_safely(source: Any, *args: Any, **kwargs: Any) -> Any:
        def work() -> Any:
            return compile_kernel(source, *args, **kwargs)

        key = f"{source if isinstance(source, str) else source.hash()}{args}{kwargs}"
        if key not in _outcomes:
            if _state.postpones:
                raise _Postponed(key, work)
            _outcomes[key] = _Child(work).wait()
        if error := _outcomes[key]:
            raise CompileError(str(error), error.skippable, error.is_of_a_pass)
        return work()

    return compile_safely


def error_of(work: Work) -> CompileError | None:
    return _Child(work).wait()


def together(kernel: str, calls: Sequence[Callable[[], T]]) -> list[T]:
    """Make calls that each compile one configuration of a kernel, with the compiler on all cores.

    A call that needs the compiler is broken off there, and is made again once a child has done that work.
    """
    results: dict[int, T] = {}
    postponed: dict[str, Work] = {}
    outer, _state.postpones = _state.postpones, True
    try:
        for position, call in enumerate(calls):
            try:
                results[position] = call()
            except _Postponed as compilation:
                postponed[compilation.key] = compilation.work
        _compile_all(kernel, postponed)
        _state.postpones = False
        return [results[position] if position in results else call() for position, call in enumerate(calls)]
    finally:
        _state.postpones = outer


def _compile_all(kernel: str, works: Mapping[str, Work]) -> None:
    emulation = Emulation.current()
    assert emulation
    waiting = list(works)
    running: dict[int, tuple[str, _Child]] = {}
    while waiting or running:
        while waiting and len(running) < emulation.compilers:
            key = waiting.pop(0)
            child = _Child(works[key])
            running[child.sentinel] = key, child
        if len(works) > 1:
            emit(Compiling(kernel, done=len(works) - len(waiting) - len(running), total=len(works)))
        ended: Any = multiprocessing.connection.wait(list(running))
        for sentinel in ended:
            key, child = running.pop(sentinel)
            _outcomes[key] = child.wait()


def hash_triton() -> None:
    """Let Triton hash its own files, which it does once for each process, so that no child has to."""
    for name in ("triton.compiler.compiler", "triton.runtime.cache"):
        getattr(importlib.import_module(name), "triton_key", str)()


class _Child:
    def __init__(self, work: Work) -> None:
        hash_triton()
        self._report = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._output = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.sentinel, held_by_the_child = os.pipe()  # it becomes readable when the child ends
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about threads, none of which the child needs
            self._pid = os.fork()
        if self._pid == 0:
            _be_child(work, self._report, self._output)
        os.close(held_by_the_child)

    def wait(self) -> CompileError | None:
        code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        os.close(self.sentinel)
        with self._report as report, self._output as output:
            report.seek(0)
            output.seek(0)
            return _failure(code, report.read(), clip(_without_ir(output.read()), 1500).strip())


def _failure(code: int, written: str, printed: str) -> CompileError | None:
    if code == 0 and not written:
        return None
    ending = f"crashed with {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
    message, skippable = json.loads(written) if written else (f"the compiler {ending}", False)
    if code == -signal.SIGKILL or re.search("No space left on device", message + printed):
        emit(WorkerFault("the machine ran out of memory or disk while a kernel was compiled."))
    has_a_pass_failed = "PassManager::run failed" in message
    if (has_a_pass_failed or code > 0) and (cause := re.search(r"(?:LLVM ERROR|error): (.*)", printed)):
        message = f"{cause[1]}\n{message}"
    return CompileError(f"{message}\n{printed}".strip(), skippable, is_of_a_pass=has_a_pass_failed or code != 0)


def _without_ir(printed: str) -> str:
    """Keep only the lines that tell of the error.

    A failed pass prints the whole module before it says what is wrong.
    """
    telling = [line for line in printed.splitlines() if re.search(r"error|assert|note:", line, re.IGNORECASE)]
    return "\n".join(telling) if "module attributes" in printed and telling else printed


def _be_child(work: Work, report: IO[str], output: IO[str]) -> NoReturn:
    try:
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
        work()
    except BaseException as error:
        causes = places.chain(error)
        json.dump([cause_of(causes[-1]), any(type(each).__name__ in _SKIPPABLE for each in causes)], report)
        report.flush()
    finally:
        os._exit(0)
