"""Puts an exception in the few lines that a maintainer needs: the cause, and the package's own line."""

import re

from fa_ci.records.text import clip
from fa_ci.worker.tracebacks import places
from fa_ci.worker.tracebacks.places import Place


def cause(error: BaseException) -> str:
    """Say what went wrong, from the first line on. Triton's compiler puts it after an excerpt of the source."""
    if hasattr(error, "error_message"):
        error = places.chain(error)[-1]
    message = getattr(error, "error_message", None)
    text = f"{message}\n{str(error).removesuffix(str(message))}" if message else str(error)
    return clip(f"{type(error).__name__}: {text.strip()}".removesuffix(": "), 2000)


def place(error: BaseException) -> Place | None:
    """Return the package's line that is nearest to the first cause."""
    return next(filter(None, map(places.of_error, reversed(places.chain(error)))), None)


def first_paragraph(what: str, where: Place | None) -> str:
    """Join both without a blank line, at which reports cut a message."""
    without_detours = re.sub(r"\n \+ {3,}(where|and) .*", "", what)  # pytest's account of every inner expression
    lines = [line for line in clip(without_detours, 1000).splitlines() if line.strip()]
    if where:
        lines.append(f"at {where}: {where.code}")
    return "\n".join(lines)
