"""What the two engines have in common.

A container sees each mounted folder at the path that it has on the host, so no path is ever translated.
"""

import shlex
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from fa_ci.engines.log import TAIL_CHARACTERS, Log
from fa_ci.records.survey import Survey

if TYPE_CHECKING:
    from fa_ci.engines.gpus import Gpu


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    code: int
    tail: str = ""  # the end of the output
    out_of_memory: bool = False  # it failed, and the kernel killed a process for that meanwhile

    @property
    def ending(self) -> str:
        """How it ended, to follow the command's name in a sentence."""
        if self.out_of_memory:
            is_victim = self.code == 128 + signal.SIGKILL
            return (
                "ran out of memory" if is_victim else f"exited with code {self.code} after a process ran out of memory"
            )
        if self.code - 128 in set(signal.Signals):
            return f"was killed by {signal.Signals(self.code - 128).name}"
        return f"exited with code {self.code}"


class Session(Protocol):
    """A place where commands run. Nothing that was started in it outlives it."""

    def run(self, command: Command, output: Callable[[str], None]) -> Outcome: ...

    def interact(self, command: Command) -> int:
        """Runs `command` on the caller's terminal."""
        ...


@dataclass(frozen=True)
class PyEnv:
    """A Python environment: an engine's own, or a layer on top of another."""

    key: str
    python: str
    path: str
    folders: tuple[Path, ...] = ()  # the cache entries that it is made of

    @property
    def variables(self) -> dict[str, str]:
        return {"PATH": self.path, "PYTHONPATH": ""}


@dataclass(frozen=True)
class Base:
    """What the image stage leaves: torch, the pinned Triton and pytest, with no package yet."""

    env: PyEnv
    survey: Survey
    image_id: str | None = None
    image_tag: str | None = None
    triton_commit: str | None = None
    stands_in_for: str | None = None
    built: bool = False


class Engine(Protocol):
    name: str

    def prepare(self, log: Log) -> Base:
        """Finds or builds the platform's environment."""
        ...

    def session(
        self, base: Base, folders: Sequence[Path], gpus: "Sequence[Gpu]" = (), *, downloads: bool = False
    ) -> AbstractContextManager[Session]:
        """`folders` are writable in it. Only with `downloads` does a container get pip's settings and the proxies."""
        ...


def run_logged(session: Session, command: Command, log: Log, title: str | None = None) -> Outcome:
    tail = ""

    def keep(text: str) -> None:
        nonlocal tail
        tail = (tail + text)[-TAIL_CHARACTERS:]
        log.write(text)

    log.line(f"$ {title or shlex.join(command.argv)}")
    outcome = session.run(command, keep)
    log.flush()
    return replace(outcome, tail=log.redact(tail))
