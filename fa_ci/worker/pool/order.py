"""Chooses the next test, from what has changed, what earlier runs saw and what this one has seen so far.

First come the tests near a change. Then come the cheapest that earlier runs saw reach a kernel, a branch or a
specialisation which this run has not, and then the rest. Within the first and the last part, the test functions share
the time by their weights. A function weighs more the likelier it is to show something new.
"""

from __future__ import annotations

import heapq
import itertools
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fa_ci.records.events import Finished, Launched
from fa_ci.records.result import Reach
from fa_ci.records.selection import UNSURE, Selection, distance_in, function_of
from fa_ci.worker.pool import rows
from fa_ci.worker.pool.rows import Test

_RUNS_CHANGED_LINES = 40.0
_MAY_REACH_THE_CHANGE = 40.0  # if it is the nearest, and has not been tried
_REACHES_THE_CHANGE = 15.0
_HAS_SHOWN_NEWS = 3.0
_MAY_REACH_A_NEW_KERNEL = 10.0
_SHARE_OF_ITS_FILE = 0.1  # of the time that the file's other functions have had
_LEAST_SECONDS = 0.5
_SHARE_FOR_COVERING = 0.5  # of the workers' time. With more, the order would never move on


@dataclass(eq=False)
class Function:
    name: str
    unordered: list[Test]
    distance: float  # from the change
    waiting: deque[Test] = field(default_factory=deque)
    spent: float = 0.0
    last_seconds: float = 1.0
    runs: int = 0
    touch: float = 0.0  # its weight for what it has been seen to reach of the change
    has_shown_news: bool = False
    kernels: set[str] = field(default_factory=set)

    @property
    def is_near(self) -> bool:
        return self.distance < UNSURE or self.touch > 0


class BestFirst:
    def __init__(self, tests: Sequence[Test], selection: Selection, jobs: int) -> None:
        self._selection, self._focus = selection, selection.focus
        self._recorded = selection.reach_by_test()
        self._untaken = dict.fromkeys(tests)
        self._postponed: deque[Test] = deque()  # they are larger than a row that was too slow
        self._seen: set[str] = set()  # kernels and marks
        self._checked: set[str] = set()  # the kernels that a test has launched, and then compared values
        self._misses: Counter[str] = Counter()  # of tests that name a kernel and have not launched it
        self._spent_by_file: dict[str, float] = defaultdict(float)
        self._covering = self._cheapest_with_news(tests)
        self._seconds_for_covering = selection.budget * jobs * _SHARE_FOR_COVERING
        rows_by_function = defaultdict(list)
        for test in tests:
            rows_by_function[function_of(test.name)].append(test)
        self.functions = {name: self._new_function(name, each) for name, each in rows_by_function.items()}
        self._nearest = min((each.distance for each in self.functions.values()), default=0.0)
        self._heap: list[tuple[tuple[bool, float], int, int, Function]] = []
        self._entries = itertools.count()
        for function in self.functions.values():
            self._push(function)

    def __len__(self) -> int:
        return len(self._untaken)

    def take(self) -> Test | None:
        while (test := self._next()) is not None:
            if test in self._untaken:
                del self._untaken[test]
                function = self.functions[function_of(test.name)]
                self._charge(function, test, function.last_seconds)  # so that the next worker looks elsewhere
                return test
        return None

    def importance(self, test: Test) -> int:
        """Return 1 for a test near the change, and 2 if it may be the first to check a changed kernel."""
        function = self.functions[function_of(test.name)]
        if not (self._focus and function.is_near):
            return 0
        reached = {*function.kernels, *self._selection.named_kernels.get(function.name, ())}
        return 1 + bool(reached.intersection(self._focus.kernels) - self._checked)

    def learn(self, test: Test, seconds: float, launches: Sequence[Launched], ending: Finished | None) -> None:
        """A test that was stopped has no ending."""
        function, focus = self.functions[function_of(test.name)], self._focus
        self._charge(function, test, seconds - function.last_seconds)
        if launches or seconds > _LEAST_SECONDS:  # else it has most likely skipped, which says nothing of the others
            function.runs += 1
            function.last_seconds = seconds
            self._note_kernels(function, launches, ending)
        files = [file for each in launches for file in each.files]
        can_check = ending is None or ending.has_compared_values
        if focus and can_check and focus.is_touched_by(list(function.kernels), files):
            has_run_lines = any(map(self._runs_changed_lines, launches))
            function.touch = max(function.touch, _RUNS_CHANGED_LINES if has_run_lines else _REACHES_THE_CHANGE)
        if ending is None:
            self._postponed += [row for row in function.waiting if row.size >= test.size]
            function.waiting = deque(row for row in function.waiting if row.size < test.size)
        self._push(function)

    def _note_kernels(self, function: Function, launches: Sequence[Launched], ending: Finished | None) -> None:
        kernels = {each.kernel for each in launches}
        of_interest = self._focus.kernels if self._focus and self._focus.kernels else kernels
        marks = {mark for each in launches if each.kernel in of_interest for mark in each.marks}
        function.has_shown_news = not marks <= self._seen
        function.kernels |= kernels
        self._misses.update(self._selection.named_kernels.get(function.name, {}).keys() - kernels)
        if ending and ending.has_compared_values:
            self._checked |= kernels
        if ending:
            self._seen.update(kernels, *(each.marks for each in launches))

    def _runs_changed_lines(self, launch: Launched) -> bool:
        assert self._focus
        changed = self._focus.lines
        return any(set(changed.get(key.partition(" ")[0], ())) - set(each) for key, each in launch.unrun_lines.items())

    def _charge(self, function: Function, test: Test, seconds: float) -> None:
        function.spent = max(function.spent + seconds, 0)
        self._spent_by_file[test.file] += seconds

    def _new_function(self, name: str, tests: list[Test]) -> Function:
        distance = distance_in(self._focus.distances, name) if self._focus else None
        function = Function(name, tests, UNSURE if distance is None else distance)
        known = [(self._recorded[each.name], each.name) for each in tests if each.name in self._recorded]
        if known:
            function.last_seconds = min(reach.seconds[test] for reach, test in known)
            function.kernels = {kernel for reach, _ in known for kernel in reach.kernels}
        if any(self._touches(reach) for reach, _ in known):
            function.touch = _REACHES_THE_CHANGE
        if not function.is_near:  # what has had its time lately waits for the others
            last_turn = max((reach.turn for reach, _ in known), default=0)
            function.spent = sum(reach.seconds[test] for reach, test in known if reach.turn > last_turn - 3)
        return function

    def _touches(self, reach: Reach) -> bool:
        return bool(self._focus and self._focus.is_touched_by([*reach.kernels, *reach.helpers], list(reach.files)))

    def _next(self) -> Test | None:
        function = self._best_function()
        is_time_to_cover = not (function and function.is_near) and self._seconds_for_covering > 0
        if is_time_to_cover and (test := next(self._covering, None)):
            self._seconds_for_covering -= self._recorded[test.name].seconds[test.name]
            return test
        if function is None:
            return self._postponed.popleft() if self._postponed else None
        if function.unordered:
            ordered = rows.in_order(function.unordered, f"{self._selection.seed} {function.name}")
            function.waiting, function.unordered = deque(sorted(ordered, key=self._by_the_record)), []
        return function.waiting.popleft()

    def _by_the_record(self, test: Test) -> int:
        """Near a change, the rows that are known to miss it go last. Else those do that ran last."""
        reach = self._recorded.get(test.name)
        return 0 if reach is None or self._touches(reach) else reach.turn

    def _cheapest_with_news(self, tests: Sequence[Test]) -> Iterator[Test]:
        known = [(each, self._recorded[each.name]) for each in tests if each.name in self._recorded]
        known.sort(key=lambda each: each[1].seconds[each[0].name])
        for kind in ("", " b", " s"):  # kernels, branches, specialisations
            promised: set[str] = set()
            for test, reach in known:
                brought = {mark for mark in reach.marks if kind in mark} if kind else set(reach.kernels)
                if brought - self._seen - promised:
                    promised |= brought
                    yield test

    def _best_function(self) -> Function | None:
        """A function's rank only gets worse while it waits, so it is enough to bring the first up to date."""
        while self._heap:
            rank, _, _, function = self._heap[0]
            has_rows = function.unordered or function.waiting
            if has_rows and self._rank(function) <= rank:
                return function
            heapq.heappop(self._heap)
            if has_rows:
                self._push(function)
        return None

    def _push(self, function: Function) -> None:
        lot = zlib.crc32(f"{self._selection.seed} {function.name}".encode())
        heapq.heappush(self._heap, (self._rank(function), lot, next(self._entries), function))

    def _rank(self, function: Function) -> tuple[bool, float]:
        of_its_file = self._spent_by_file[function.name.partition("::")[0]] * _SHARE_OF_ITS_FILE
        seconds = function.spent + max(function.last_seconds, _LEAST_SECONDS) + int(of_its_file * 4) / 4
        return not function.is_near, seconds / self._weight(function)

    def _weight(self, function: Function) -> float:
        named, done = self._selection.named_kernels.get(function.name, {}), self._seen
        weight = _HAS_SHOWN_NEWS if function.has_shown_news else 1.0
        if self._focus and function.is_near:
            likelihood = 1 / (1 + function.distance - self._nearest) / 4**function.runs if function.runs < 20 else 0
            weight *= function.touch or 1 + _MAY_REACH_THE_CHANGE * likelihood
            named = {kernel: named[kernel] for kernel in self._focus.kernels if kernel in named}
            done = self._checked
        nearest = min(named.values(), default=0.0)
        chances = [
            1 / (1 + distance - nearest) / (1 + self._misses[kernel] / 2)
            for kernel, distance in named.items()
            if kernel not in done
        ]
        return weight * (1 + _MAY_REACH_A_NEW_KERNEL * max(chances, default=0))


def all_at_once(tests: Sequence[Test], selection: Selection) -> list[Test]:
    """Order the tests for a runner that cannot change its order later."""
    order = BestFirst(tests, selection, jobs=1)
    return list(iter(order.take, None))
