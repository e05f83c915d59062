"""Watches a running test from outside, to tell one that is slow to emulate from one that hangs."""

import time

from fa_ci.worker import processes, pulse

_SECONDS_BETWEEN_LOOKS = 0.5
# A GPU would not speed up a test that makes more calls of torch and of kernels than this in a second.
_MANY_CALLS = 1000


class Watch:
    def __init__(self, pid: int, signs: memoryview) -> None:
        self._pid, self._signs = pid, signs
        self._start = self._looked = self._alive = time.monotonic()
        self._calls = signs[pulse.CALLS]
        self._ticks: tuple[int, int] | None = None  # its own, and its children's
        self._working = 0.0
        self.seconds_of_extras = 0.0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    @property
    def seconds_of_silence(self) -> float:
        """Return for how long it has waited, or has gone round in its own Python or in one loop of a kernel."""
        return self._looked - self._alive

    @property
    def is_slow_to_emulate(self) -> bool:
        """Say whether most of its time has gone into long calls, and it is still getting on."""
        return self._working > self.seconds / 2 and self.seconds_of_silence < self.seconds / 4

    def look(self) -> None:
        now = time.monotonic()
        if (passed := now - self._looked) < _SECONDS_BETWEEN_LOOKS:
            return
        if self._signs[pulse.IS_IN_AN_EXTRA]:
            self.seconds_of_extras += passed
        own, *of_children = [each.ticks for each in processes.family(self._pid).values()] or [0]
        ticks, calls = (own, sum(of_children)), self._signs[pulse.CALLS]
        before, new_calls = self._ticks or (0, 0), calls - self._calls
        is_in_a_call = self._signs[pulse.DEPTH] > 0 and not self._signs[pulse.IS_STUCK] and ticks[0] > before[0]
        is_working = ticks[1] > before[1] + 1 or ((is_in_a_call or new_calls > 0) and new_calls < _MANY_CALLS * passed)
        if is_working and sum(ticks) - sum(before) > passed * 10:  # a tenth of a core: it does not mostly sleep
            self._working += passed
        if is_working or new_calls:
            self._alive = now
        self._looked, self._calls, self._ticks = now, calls, ticks
