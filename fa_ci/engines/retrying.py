"""Tries again after a fault of the network."""

import os
import re
import time
from collections.abc import Callable
from typing import TypeVar

from fa_ci.engines.log import Log
from fa_ci.errors import UsageError

T = TypeVar("T")

PAUSES_VARIABLE = "FA_CI_RETRY_SECONDS"
_PAUSES = "3,15"


def persist(attempt: Callable[[], T], may_pass: Callable[[T], bool], log: Log) -> T:
    """What the last attempt gave."""
    for pause in _pauses():
        if not may_pass(outcome := attempt()):
            return outcome
        log.line(f"The network failed. Trying again in {pause:g} s.")
        time.sleep(pause)
    return attempt()


def _pauses() -> list[float]:
    words = os.environ.get(PAUSES_VARIABLE, _PAUSES).replace(",", " ").split()
    if not all(re.fullmatch(r"\d{1,5}(\.\d+)?", word) for word in words):
        raise UsageError(f"{PAUSES_VARIABLE} is to be a list of seconds, such as {_PAUSES}, or empty.")
    return list(map(float, words))
