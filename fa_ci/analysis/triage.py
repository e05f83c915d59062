"""Sorts failures into new, flaky and already broken, on evidence alone."""

import math
import re
from collections.abc import Sequence

from fa_ci.records.result import BROKEN, Case, Result, Triage

_VOLATILE = re.compile(r"0x[0-9a-fA-F]+|(?<![\w.])/[^\s'\"]*/")  # addresses, and the folders of absolute paths
_FLOAT = re.compile(r"\d+\.\d+(?:e[-+]?\d{1,2})?|\d+e[-+]\d{1,2}")


def counterpart(result: Result, candidates: Sequence[Result]) -> Result | None:
    """Return the run among `candidates` that did the same on the same kind of device."""

    def place(run: Result) -> object:
        return run.package, run.platform, run.device, run.archs, run.flags

    alike = [run for run in candidates if place(run) == place(result)]
    return max(
        alike, key=lambda run: (run.variant == result.variant, run.tier == result.tier, run.started), default=None
    )


def signature(case: Case) -> tuple[str, str, str]:
    """Say how a test fails: the status, the cause and the statement. A measured error counts by its power of ten."""
    cause = _VOLATILE.sub("", case.message.strip().partition("\n")[0])
    cause = _FLOAT.sub(lambda number: f"1e{math.floor(math.log10(float(number[0]) or 1e-99))}", cause)
    statement = re.search(r"^>\s+(.*)", case.message, re.MULTILINE)
    return case.status, cause, statement[1] if statement else ""


def label(case: Case, on_base: Case | None, *, has_base: bool) -> Triage | None:
    """Label a failure. Return None if there is no baseline to say since when it fails."""
    if case.retry == "passed":
        return "flaky"
    if not has_base:
        return None
    # A test that the base could pass is not known to be broken there.
    broken = on_base and on_base.status in BROKEN and on_base.retry != "passed"
    return "already-broken" if on_base and broken and signature(on_base) == signature(case) else "new"
