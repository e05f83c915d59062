"""Compiles in a forked child, so that a crash of the compiler is a finding and the program goes on.

The child leaves its work in Triton's cache, from where the parent loads it.
"""

from __future__ import annotations

import faulthandler
import importlib
import json
import os
import re
import resource
import signal
import tempfile
import warnings
from collections.abc import Callable
from typing import IO, Any, NoReturn

from fa_ci.records.events import WorkerFault
from fa_ci.records.messages import emit
from fa_ci.records.text import clip
from fa_ci.worker.tracebacks import places
from fa_ci.worker.tracebacks.failures import cause as cause_of

# The errors for which Triton's autotuner skips a configuration.
_SKIPPABLE = ("CompileTimeAssertionFailure", "PTXASError", "OutOfResources")


class CompileError(Exception):
    def __init__(self, message: str, skippable: bool = False) -> None:
        super().__init__(message)
        self.skippable = skippable


def isolated(compile_kernel: Callable[..., Any]) -> Callable[..., Any]:
    failures: dict[str, tuple[str, bool]] = {}

    def compile_safely(source: Any, *args: Any, **kwargs: Any) -> Any:
        key = f"{source if isinstance(source, str) else source.hash()}{args}{kwargs}"
        if key not in failures and (failure := _in_child(lambda: compile_kernel(source, *args, **kwargs))):
            failures[key] = failure
        if key in failures:
            raise CompileError(*failures[key])
        return compile_kernel(source, *args, **kwargs)

    return compile_safely


def _hash_triton() -> None:
    """Let Triton hash its own files, which it does once for each process, so that no child has to."""
    for name in ("triton.compiler.compiler", "triton.runtime.cache"):
        getattr(importlib.import_module(name), "triton_key", str)()


def _in_child(work: Callable[[], object]) -> tuple[str, bool] | None:
    """Return the failure, if any, and whether an autotuner would skip it."""
    _hash_triton()
    with tempfile.TemporaryFile("w+") as report, tempfile.TemporaryFile("w+", errors="replace") as output:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about threads, none of which the child needs
            child = os.fork()
        if child == 0:
            _be_child(work, report, output)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        report.seek(0)
        output.seek(0)
        written, printed = report.read(), clip(_without_ir(output.read()), 1500).strip()
    if code == 0 and not written:
        return None
    ending = f"crashed with {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
    message, skippable = json.loads(written) if written else (f"the compiler {ending}", False)
    if code == -signal.SIGKILL or re.search("No space left on device", message + printed):
        emit(WorkerFault("the machine ran out of memory or disk while a kernel was compiled."))
    says_no_cause = "PassManager::run failed" in message or code > 0
    if says_no_cause and (cause := re.search(r"(?:LLVM ERROR|error): (.*)", printed)):
        message = f"{cause[1]}\n{message}"
    return f"{message}\n{printed}".strip(), skippable


def _without_ir(printed: str) -> str:
    """Keep only the lines that tell of the error.

    A failed pass prints the whole module before it says what is wrong.
    """
    telling = [line for line in printed.splitlines() if re.search(r"error|assert|note:", line, re.IGNORECASE)]
    return "\n".join(telling) if "module attributes" in printed and telling else printed


def _be_child(work: Callable[[], object], report: IO[str], output: IO[str]) -> NoReturn:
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
