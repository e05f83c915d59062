"""A command, how it ended, and the session that it runs in."""

import re
import shlex
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from fa_ci.execution.log import TAIL_CHARACTERS, Log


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
        """Say how it ended, to follow the command's name in a sentence."""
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
        """Run `command` on the caller's terminal."""
        ...


def run_logged(session: Session, command: Command, log: Log, title: str | None = None) -> Outcome:
    tail = ""

    def keep(text: str) -> None:
        nonlocal tail
        tail = (tail + text)[-2 * TAIL_CHARACTERS :]
        log.write(text)

    log.line(f"$ {title or shlex.join(command.argv)}")
    outcome = session.run(command, keep)
    log.flush()
    return replace(outcome, tail=log.redact(tail)[-TAIL_CHARACTERS:])


def shell(text: str) -> list[str]:
    """The command stops at the first line that fails, as a workflow's `run:` does."""
    return ["sh", "-ec", text]


def as_typed(argv: Sequence[str]) -> str:
    return argv[2] if argv[:2] == ["sh", "-ec"] else shlex.join(argv)


def has_several_commands(text: str) -> bool:
    """Say whether a command that fails can hold another back."""
    plain = re.sub(r"^cd \S+ &&|\\\n|'[^']*'|\"[^\"]*\"|^\s*#.*", "", text.strip(), flags=re.MULTILINE)
    return bool(re.search(r"&&|\|\||[;\n]", plain.strip()))
