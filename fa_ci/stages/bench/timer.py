"""A microbenchmark process, led request by request. One that dies costs the request, and is replaced."""

import json
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from fa_ci.engines import failures
from fa_ci.engines.base import Outcome
from fa_ci.engines.log import Log
from fa_ci.records.events import Event, EventReader
from fa_ci.stages.context import Run

_POLL_SECONDS = 0.001


class InterpretedError(Exception):
    """The benchmark reached for Triton's interpreter, whose times say nothing."""


class Timer:
    def __init__(self, run: Run, log: Log) -> None:
        self._run = run
        self._log = log
        self._process: Future[Outcome] | None = None
        self._events: list[Event] = []

    def __enter__(self) -> "Timer":
        self._start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._process:
            self._send({"do": "end"})
            if kind is None:  # else closing the session ends it
                self._process.result()

    def ask(self, do: str, **fields: Any) -> Event:
        """A reply with a `status` is a failure."""
        process = self._process or self._start()
        self._send({"do": do, **fields})
        while True:
            ended = bool(wait([process], _POLL_SECONDS).done)
            if replies := list(self._replies.read()):
                return replies[0]
            if ended:
                self._process = None
                outcome = process.result()
                if any(event["event"] == "interpreted" for event in self._events):
                    raise InterpretedError
                return {"status": "error", "message": failures.last_error(outcome), "died": True}

    def _start(self) -> "Future[Outcome]":
        run, package = self._run, self._run.job.package
        launcher = run.launcher
        self._requests, self._replies = launcher.new_file(".jsonl"), EventReader(launcher.new_file(".jsonl"))
        files = (str(self._requests), str(self._replies.path))
        device = "cuda" if run.placement.device == "gpu" else "cpu"
        argv = launcher.worker_module("microbench", *files, device, str(package.module), str(package.api))

        def serve() -> Outcome:
            with self._log.apart(f"microbenchmark of {package.source}") as log:
                return launcher.run(argv, run.placement.emulation("time"), log, self._events.append)

        pool = ThreadPoolExecutor(1)
        self._process = pool.submit(serve)
        pool.shutdown(wait=False)
        return self._process

    def _send(self, request: Event) -> None:
        with self._requests.open("a") as file:
            file.write(json.dumps(request) + "\n")
