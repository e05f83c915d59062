"""Clears up after a fa-ci that was killed: `python -m fa_ci.engines.janitor [docker]`.

A shell waits on a pipe that fa-ci holds, and starts this module if the pipe closes with no farewell.
Should the shell be killed too, the next run does the same work.
"""

import atexit
import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from fa_ci.errors import InfrastructureError
from fa_ci.resources import PACKAGE

_WAITER = 'while read -r word; do [ "$word" = bye ] && exit; with=$word; done; exec "$@" $with'
_SETTLE_SECONDS = 1.5  # for commands to die, and for the engine to carry out a last request


@cache
def hire(root: Path) -> int:
    """Once for each cache. Returns the pipe."""
    reading, writing = os.pipe()
    waiter = subprocess.Popen(
        ["/bin/sh", "-c", _WAITER, "sh", sys.executable, "-m", __name__],
        cwd=PACKAGE.parent,
        env=os.environ | {"FA_CI_CACHE": str(root)},
        stdin=reading,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    os.close(reading)
    atexit.register(lambda: tell(root, "bye") and waiter.wait())
    return writing


def tell(root: Path, word: str) -> bool:
    with suppress(BrokenPipeError):
        return bool(os.write(hire(root), f"{word}\n".encode()))
    return False


def main(*used: str) -> None:
    from fa_ci.engines.cache import Cache

    time.sleep(_SETTLE_SECONDS)
    if "docker" in used:
        from fa_ci.engines.docker import client, container

        with suppress(InfrastructureError):
            container.remove_orphans(client.connect(), Cache())
    Cache().sweep()


if __name__ == "__main__":
    main(*sys.argv[1:])
