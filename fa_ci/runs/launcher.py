"""Starts commands beside the package, with the worker in them, and relays what the worker reports."""

import itertools
import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from fa_ci.environments.python_env import PlatformEnv, PyEnv
from fa_ci.errors import OutOfMemoryError, UnusableTritonError, UsageError
from fa_ci.execution.commands import Command, Outcome, Session, as_typed, run_logged
from fa_ci.execution.log import Log
from fa_ci.records.events import BadAdapter, Event, OutOfMemory, WorkerFault, of_kind
from fa_ci.records.messages import Reader
from fa_ci.records.targets import Emulation, Target
from fa_ci.records.variables import EVENTS_VARIABLE, EXECUTOR_CACHE_VARIABLE, GPU_VARIABLE, WORKER_VARIABLE
from fa_ci.store.cache import Cache, digest

POLL_SECONDS = 0.2
FOR_GPUS = "runs"  # the part of Triton's cache from which a GPU loads its kernels
# The command keeps this shell's process, and so its signals and its exit code.
_BESIDE_A_WATCHER = '("$0" -m fa_ci.worker.startup.escapes $$ </dev/null >/dev/null 2>&1 &); exec "$@"'


def kernel_cache(cache: Cache, base: PlatformEnv) -> Path:
    """Return Triton's cache: one per build of Triton, so that a kernel of one is never taken for another's."""
    triton = base.survey.triton
    return cache.shared("kernels", digest(triton and (triton.version, triton.digest), base.triton_commit))


def executor_cache(cache: Cache) -> Path:
    """Return the folder in which the worker builds its C, once for each kind of machine."""
    return cache.shared("kernels", "executors")


@dataclass(frozen=True)
class Launcher:
    session: Session
    env: PyEnv
    worker: Path
    scratch: Path
    compiled: Path  # Triton's cache
    executors: Path
    cwd: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    import_from: Sequence[Path] = ()
    gpu: Target | None = None  # the real one that its commands get
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def new_file(self, suffix: str) -> Path:
        path = self.scratch / f"{next(self._numbers)}{suffix}"
        path.touch()
        path.chmod(0o666)  # for a container's user
        return path

    def new_folder(self) -> Path:
        path = self.scratch / str(next(self._numbers))
        path.mkdir()
        path.chmod(0o777)
        return path

    def worker_module(self, name: str, *arguments: str) -> list[str]:
        return [self.env.python, "-m", f"fa_ci.worker.{name}", *arguments]

    def command(self, argv: Sequence[str], emulation: Emulation | None, variables: Mapping[str, str] = {}) -> Command:
        own = {"PYTHONUNBUFFERED": "1", "MPLBACKEND": "Agg", "TRITON_CACHE_DIR": str(self.compiled / FOR_GPUS)}
        own["TORCHINDUCTOR_CACHE_DIR"] = str(self.compiled / ("inductor-emulated" if emulation else "inductor"))
        own[EXECUTOR_CACHE_VARIABLE] = str(self.executors)
        own[GPU_VARIABLE] = json.dumps(vars(self.gpu)) if self.gpu else ""
        given = own | dict(self.variables) | dict(variables)
        if emulation and emulation.target and not emulation.fills_a_gpus_cache:
            # Its AMD kernels are not linked, so no GPU may ever load them.
            given["TRITON_CACHE_DIR"] = str(self.compiled / "checks")
        if emulation and emulation.target:
            argv = ["/bin/sh", "-c", _BESIDE_A_WATCHER, self.env.python, *argv]
        python_path = [str(self.worker), *map(str, self.import_from), *filter(None, [given.get("PYTHONPATH")])]
        path = [os.path.dirname(self.env.python), given["PATH"]] if "PATH" in given else [self.env.path]
        given |= {"PATH": ":".join(path), "PYTHONPATH": ":".join(python_path), WORKER_VARIABLE: str(self.worker)}
        return Command(argv, self.cwd, given | (emulation.variables() if emulation else {}))

    def run(
        self,
        argv: Sequence[str],
        emulation: Emulation | None,
        log: Log,
        on_event: Callable[[Event], None],
        variables: Mapping[str, str] = {},
    ) -> Outcome:
        """Run a command to its end.

        `on_event` is called on another thread while the command runs, and never after it.
        """
        reader = Reader(self.new_file(".jsonl"))
        command = self.command(argv, emulation, {**variables, EVENTS_VARIABLE: str(reader.path)})
        finished = threading.Event()
        troubles: list[Event] = []

        def relay() -> None:
            last = False
            while not last:
                last = finished.wait(POLL_SECONDS)
                for event in map(log.redact.within, reader.read()):
                    if isinstance(event, WorkerFault | BadAdapter | OutOfMemory):
                        troubles.append(event)
                    on_event(event)

        with ThreadPoolExecutor(1) as pool:
            relaying = pool.submit(relay)
            try:
                outcome = run_logged(self.session, command, log, as_typed(argv))
            finally:
                finished.set()
            relaying.result()
        _raise_what_is_not_the_packages_fault(troubles, log)
        return outcome


def _raise_what_is_not_the_packages_fault(events: Sequence[Event], log: Log) -> None:
    if mistakes := of_kind(BadAdapter, events):
        raise UsageError(mistakes[0].message)
    if faults := of_kind(WorkerFault, events):
        log.line(faults[0].message)
        lines = faults[0].message.strip().splitlines()
        raise UnusableTritonError(" ".join(dict.fromkeys([lines[0], lines[-1]])))
    if refused := of_kind(OutOfMemory, events):
        raise OutOfMemoryError(refused[0].what)
