"""Arranges for a clean-up in case fa-ci is killed.

A shell waits on a pipe that fa-ci holds. If the pipe closes before the word `bye` arrives, the shell starts
`fa_ci.flows.clean_up`. Should the shell be killed too, the next run does the same work.
"""

import atexit
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from fa_ci.resources import PACKAGE

_WAITER = 'while read -r word; do [ "$word" = bye ] && exit; engines="$engines $word"; done; exec "$@" $engines'

# The folders that this process has yet to remove. Ctrl-C can come in the middle of making or removing one.
outstanding: set[Path] = set()


@cache
def start(root: Path) -> int:
    """Start the shell, once for each cache, and return the pipe to it."""
    reading, writing = os.pipe()
    waiter = subprocess.Popen(
        ["/bin/sh", "-c", _WAITER, "sh", sys.executable, "-m", "fa_ci.flows.clean_up"],
        cwd=PACKAGE.parent,
        env=os.environ | {"FA_CI_CACHE": str(root)},
        stdin=reading,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    os.close(reading)

    def dismiss() -> None:
        if not outstanding:
            _send(writing, "bye")
            waiter.wait()

    atexit.register(dismiss)
    return writing


@cache
def include_engine(root: Path, name: str) -> None:
    """Have the clean-up also look in this engine."""
    _send(start(root), name)


def _send(pipe: int, word: str) -> None:
    with suppress(BrokenPipeError):
        os.write(pipe, f"{word}\n".encode())
