"""The suite's own order, for a run that has no reason to choose.

Each worker goes through a stretch of its own. Neighbouring tests mostly need the same kernels and fixtures, which
workers that ran them side by side would all prepare at once. Stretches are split by the work that their tests' sizes
suggest, so that the largest tests do not start last and keep all other workers waiting.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from fa_ci.records.events import Finished, Launched
from fa_ci.worker.pool.rows import Test


class OwnOrder:
    def __init__(self, tests: Sequence[Test]) -> None:
        self._work = {test: test.work for test in tests}
        self._free = [deque(tests)]  # the stretches of which no test is running
        self._busy: dict[Test, deque[Test]] = {}

    def __len__(self) -> int:
        return sum(map(len, [*self._free, *self._busy.values()]))

    def take(self) -> Test | None:
        self._free = [each for each in self._free if each]
        stretch = self._free.pop() if self._free else self._second_half_of_the_largest()
        if not stretch:
            return None
        test = stretch.popleft()
        self._busy[test] = stretch
        return test

    def _second_half_of_the_largest(self) -> deque[Test]:
        largest: deque[Test] = max(self._busy.values(), key=self._work_in, default=deque())
        half: deque[Test] = deque()
        work_to_take = self._work_in(largest) / 2
        while largest and work_to_take > 0:
            half.appendleft(largest.pop())
            work_to_take -= self._work[half[0]]
        return half

    def _work_in(self, stretch: deque[Test]) -> float:
        return sum(self._work[test] for test in stretch)

    def learn(self, test: Test, seconds: float, launches: Sequence[Launched], ending: Finished | None) -> None:
        self._free.append(self._busy.pop(test, deque()))

    def importance(self, test: Test) -> int:
        return 0
