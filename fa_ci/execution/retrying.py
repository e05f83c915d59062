"""Tries again after a fault of the network."""

import os
import re
import time
from collections.abc import Callable
from typing import TypeVar

from fa_ci.errors import UsageError
from fa_ci.execution.log import Log

T = TypeVar("T")

PAUSES_VARIABLE = "FA_CI_RETRY_SECONDS"
_PAUSES = "3,15"


def retry(attempt: Callable[[], T], is_transient: Callable[[T], bool], log: Log) -> T:
    """Try again while the outcome is a transient fault, and return the last outcome."""
    for pause in _pauses():
        if not is_transient(outcome := attempt()):
            return outcome
        log.line(f"The network failed. Trying again in {pause:g} s.")
        time.sleep(pause)
    return attempt()


def _pauses() -> list[float]:
    words = os.environ.get(PAUSES_VARIABLE, _PAUSES).replace(",", " ").split()
    if not all(re.fullmatch(r"\d{1,5}(\.\d+)?", word) for word in words):
        raise UsageError(f"{PAUSES_VARIABLE} is to be a list of seconds, such as {_PAUSES}, or empty.")
    return list(map(float, words))
