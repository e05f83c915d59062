"""The errors that fa-ci reports, each with the exit code that it ends in."""

import difflib
import errno
import signal
from collections.abc import Iterable

INTERRUPTIONS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
FULL_DISK = "the disk is full. Free some space, for one with `fa-ci prune`"


class FaCiError(Exception):
    """Its message names the cause, the place and the next step."""

    exit_code = 3


class PackageError(FaCiError):
    """The package under test is at fault."""

    exit_code = 1


class UsageError(FaCiError):
    """The command line or the configuration is wrong."""

    exit_code = 2


class InfrastructureError(FaCiError):
    """The engine, the GPU, a download or the disk failed. Never blamed on the package."""

    exit_code = 3


class UnusableTritonError(InfrastructureError):
    """This Triton does not build, load or emulate, though nothing seems wrong with the machine."""


class OutOfMemoryError(InfrastructureError):
    def __init__(self, what: str) -> None:
        super().__init__(f"this machine ran out of memory in {what}. Use a larger one, or run less at once")


class Interrupted(BaseException):
    """SIGINT, SIGTERM or SIGHUP arrived. Not an `Exception`, so that no library swallows it."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(f"interrupted by signal {signal_number}")
        self.exit_code = 128 + signal_number


class Skip(Exception):
    """A stage has nothing to do, for this reason."""


class Late(BaseException):
    """A deadline passed. Not an `Exception`, for the same reason."""

    def __init__(self, seconds: float) -> None:
        self.span = f"{seconds / 3600:g} h" if seconds % 3600 == 0 else f"{seconds:g} s"
        super().__init__(f"no end after {self.span}")


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the closest of `choices`, or all of them."""
    names = sorted(choices)
    close = difflib.get_close_matches(word.lower(), names, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(names)}."


def describe(error: Exception) -> FaCiError:
    """Return any error as one of fa-ci's own. One that nobody foresaw is never the package's."""
    if isinstance(error, FaCiError):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return InfrastructureError(f"{FULL_DISK}.")
    if isinstance(error, OSError):
        place = f" ({error.filename})" if error.filename else ""
        return InfrastructureError(f"{error.strerror or error}{place}. Check the disk and its permissions.")
    return InfrastructureError(f"a fault in fa-ci itself: {error!r}. Please report it with its traceback.")
