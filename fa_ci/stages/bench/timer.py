"""A microbenchmark process, led request by request. One that dies costs the request, and is replaced."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from fa_ci.execution import failures
from fa_ci.execution.commands import Outcome
from fa_ci.execution.log import Log
from fa_ci.records import messages
from fa_ci.records.events import Event, LaunchedOnTheCpu, of_kind
from fa_ci.records.messages import Message, Reader
from fa_ci.records.timing import End, Refusal
from fa_ci.runs.context import VerifiedRun

Reply = TypeVar("Reply", bound=Message)

_POLL_SECONDS = 0.001


class EmulatedKernelError(Exception):
    """The benchmark launched an emulated kernel, whose time says nothing."""


class Timer:
    def __init__(self, run: VerifiedRun, log: Log) -> None:
        self._run = run
        self._log = log
        self._process: Future[Outcome] | None = None
        self._events: list[Event] = []

    def __enter__(self) -> "Timer":
        self._start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._process:
            messages.append(self._requests, End())
            if kind is None:  # else closing the session ends it
                self._process.result()

    def ask(self, request: Message, expected: type[Reply]) -> Reply | Refusal:
        process = self._process or self._start()
        messages.append(self._requests, request)
        while True:
            ended = bool(wait([process], _POLL_SECONDS).done)
            if replies := list(self._replies.read()):
                assert isinstance(replies[0], (expected, Refusal))
                return self._log.redact.within(replies[0])
            if ended:
                self._process = None
                outcome = process.result()
                if of_kind(LaunchedOnTheCpu, self._events):
                    raise EmulatedKernelError
                return Refusal("error", failures.last_error(outcome), process_died=True)

    def _start(self) -> "Future[Outcome]":
        run, package = self._run, self._run.job.package
        launcher = run.launcher
        self._requests, self._replies = launcher.new_file(".jsonl"), Reader(launcher.new_file(".jsonl"))
        files = (str(self._requests), str(self._replies.path))
        device = "cuda" if run.placement.device == "gpu" else "cpu"
        argv = launcher.worker_module("microbench", *files, device, str(package.module), str(package.convention))
        argv += [f"--unsupported={name}" for name in package.unsupported]
        if package.precision:
            argv.append(f"--precision={package.precision}")

        def serve() -> Outcome:
            with self._log.apart(f"microbenchmark of {package.source}") as log:
                return launcher.run(argv, run.placement.emulation("time"), log, self._events.append)

        pool = ThreadPoolExecutor(1)
        self._process = pool.submit(serve)
        pool.shutdown(wait=False)
        return self._process
