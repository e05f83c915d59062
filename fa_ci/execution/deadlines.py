"""A deadline on the main thread's work. It arrives as a signal, so it also ends a wait that no library times out."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fa_ci.errors import Late


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Raise `Late` if the block takes longer. The clock of a deadline around this one stands still meanwhile."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def expire(*_: object) -> None:
        raise Late(seconds)

    outer, _ = signal.setitimer(signal.ITIMER_REAL, 0)
    handler = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, outer)
