"""Tells when a change has failed enough tests. More of them would only keep its author waiting."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

from fa_ci.records.events import Launched
from fa_ci.records.selection import Selection

_SHARE_FOR_MORE_FAILURES = 0.05  # of the budget. Several failures say more of their cause than one
_SHARE_FOR_OTHER_KERNELS = 0.2  # for as long as a changed kernel has had no test


class EarlyEnd:
    def __init__(self, selection: Selection) -> None:
        self._focus = selection.focus if selection.ends_early else None
        self._unchecked = set(self._focus.kernels) - set(self._focus.helpers) if self._focus else set()
        self._budget = selection.budget
        self._first_failed_at = math.inf

    def note(self, launches: Sequence[Launched], *, is_a_new_failure: bool) -> None:
        """Learn of a test that has got as far as a verdict."""
        kernels, files = [each.kernel for each in launches], [file for each in launches for file in each.files]
        self._unchecked.difference_update(kernels)
        if is_a_new_failure and self._focus and self._focus.is_touched_by(kernels, files):
            self._first_failed_at = min(self._first_failed_at, time.time())

    @property
    def is_due(self) -> bool:
        share = _SHARE_FOR_OTHER_KERNELS if self._unchecked else _SHARE_FOR_MORE_FAILURES
        return time.time() >= self._first_failed_at + self._budget * share
