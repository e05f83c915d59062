"""Shares the time for exploring among the test functions. Those near a change go first, then those that show news."""

from __future__ import annotations

import heapq
import itertools
import math
import zlib
from collections import defaultdict
from collections.abc import Generator, Hashable, Sequence
from dataclasses import dataclass, field

from fa_ci.records import findings
from fa_ci.records.events import Explored
from fa_ci.records.messages import emit
from fa_ci.records.result import Exploration, Finding
from fa_ci.records.selection import UNSURE, distance_in, function_of
from fa_ci.worker.exploring import repeating, trials, variations
from fa_ci.worker.exploring.layouts import OtherLayouts
from fa_ci.worker.exploring.parameters import OtherParameters
from fa_ci.worker.exploring.relations import sizes_in
from fa_ci.worker.exploring.trials import Trials
from fa_ci.worker.pool import rows
from fa_ci.worker.pool.foreman import Foreman
from fa_ci.worker.pool.rows import Test
from fa_ci.worker.pool.serving import Job
from fa_ci.worker.pool.workers import Outcome

SHARE = 0.15  # of the test stage's time, if the listed tests could use it all
_TRIES_FOR_A_ROW = 3  # that do not skip
_ROWS_FOR_LAYOUTS = 3
_SECONDS_FOR_LAYOUTS = 8.0  # after which only the likeliest are tried. With no budget they get ten times as long
_LEAST_LIMIT = 15.0  # seconds
_VARIATIONS_FIRST = 8  # of a slow row, before its layouts
_SIZE_OF_A_SLOW_ROW = 24  # as `Test.size` counts. Its seconds would make the variations depend on the machine
_SECONDS_OF_THE_UNSEEN = 3.0  # a function starts as if it had spent what a row of it takes, so cheap ones go first
_WEIGHT_OF_A_CHANGE, _WEIGHT_OF_NEWS, _SHARE_OF_ITS_FILE = 20.0, 2.0, 0.5

Manner = OtherLayouts | OtherParameters | None  # None runs the test as it is listed
Steps = Generator[tuple[Test, Manner], None, None]


def run_beside_the_tests(foreman: Foreman) -> None:
    orders, explorer = foreman.orders, _Explorer(foreman)
    if orders.exploring != "only":
        foreman.run_tests(1 - SHARE if orders.exploring == "too" else 1)
    if foreman.has_ended_early:
        return
    by_name = {each.name: each for each in foreman.tests}
    for name, varied in orders.variations:
        if name in by_name:
            explorer.add(_Function([by_name[name]], _once(by_name[name], repeating.manner_of(varied))))
    if orders.exploring != "no" and not foreman.is_stopped:
        explorer.add_the_chosen()
    explorer.run()
    if orders.exploring == "too":
        foreman.run_tests()


def _once(test: Test, manner: Manner) -> Steps:
    yield test, manner


@dataclass(eq=False)
class _Function:
    rows: list[Test]
    steps: Steps | None = None
    weight: float = 1.0
    spent: float = 0.0
    has_shown_news: bool = False
    has_had_a_turn: bool = False
    variations_left: int = 0
    limit: float = field(default=math.inf)  # seconds for one variation


class _Explorer:
    def __init__(self, foreman: Foreman) -> None:
        self._foreman, self._pool = foreman, foreman.pool
        self._functions: list[_Function] = []
        self._waiting: list[tuple[float, int, _Function]] = []
        self._running: dict[tuple[Test, int], _Function] = {}  # by the test, and the identity of its manner
        self._spent_by_file: dict[str, float] = defaultdict(float)
        self._entries = itertools.count()
        self._marks: set[str] = set()
        self._told: set[Hashable] = set()

    def add(self, function: _Function) -> None:
        self._functions.append(function)
        self._push(function)

    def add_the_chosen(self) -> None:
        foreman = self._foreman
        focus = foreman.orders.selection and foreman.orders.selection.focus
        by_function = defaultdict(list)
        for test in foreman.chosen:
            by_function[function_of(test.name)].append(test)
        for name, tests in by_function.items():
            function = _Function(tests)
            function.steps = self._steps(function, name)
            outcomes = [foreman.outcomes[test][0] for test in tests if test in foreman.outcomes]
            launches = [each for outcome in outcomes for each in outcome.launches]
            self._marks.update(mark for each in launches for mark in each.marks)
            if focus and focus.is_touched_by(
                [each.kernel for each in launches], [file for each in launches for file in each.files]
            ):
                function.weight = _WEIGHT_OF_A_CHANGE
            elif focus and not launches and (distance_in(focus.distances, name) or UNSURE) < UNSURE:
                function.weight = _WEIGHT_OF_A_CHANGE / 4
            elif focus and focus.leaves_out_the_rest and focus.is_in_kernels_only:
                continue  # whatever it found would be old
            function.spent = min((each.seconds for each in outcomes if each.launches), default=_SECONDS_OF_THE_UNSEEN)
            self.add(function)

    def run(self) -> None:
        foreman = self._foreman
        while self._waiting or self._running:
            is_over = foreman.seconds_left <= 0
            while self._waiting and not is_over and len(self._running) < foreman.room:
                self._start_the_next()
            if is_over and not self._running:
                break
            for outcome in self._pool.poll(must_end=is_over) if self._running else ():
                self._settle(outcome)
        left = sum(each.variations_left for each in self._functions)
        unvisited = sum(not each.has_had_a_turn for _, _, each in self._waiting)
        emit(Explored(Exploration("parameters", left=left, functions_left=unvisited)))

    def _rank(self, function: _Function) -> float:
        seconds = function.spent + 0.5 + self._spent_by_file[function.rows[0].file] * _SHARE_OF_ITS_FILE
        return seconds / function.weight / (_WEIGHT_OF_NEWS if function.has_shown_news else 1)

    def _push(self, function: _Function) -> None:
        heapq.heappush(self._waiting, (self._rank(function), next(self._entries), function))

    def _start_the_next(self) -> None:
        rank, _, function = heapq.heappop(self._waiting)
        if self._rank(function) > rank * 1.2:
            self._push(function)
            return
        assert function.steps
        test, manner = next(function.steps, (None, None))
        if test is None:
            return
        self._running[test, id(manner)] = function
        self._spent_by_file[test.file] += 0.1
        if manner is None:
            self._foreman.start(test)
            return
        function.has_had_a_turn = True
        extras = _SECONDS_FOR_LAYOUTS * (1 if self._foreman.ends_at else 10)
        limit = 3 * (function.limit + extras) if isinstance(manner, OtherLayouts) else function.limit
        self._pool.start(
            test, Job(test.number, seconds_for_extras=extras, manner=manner), lambda seconds: seconds > limit
        )

    def _settle(self, outcome: Outcome) -> None:
        manner = outcome.job.manner
        function = self._running.pop((outcome.test, id(manner)))
        function.spent += outcome.seconds
        self._spent_by_file[outcome.test.file] += outcome.seconds
        if manner is None:
            self._foreman.settle(outcome)
        else:
            result: Trials = outcome.answer.result or Trials(left=1)
            function.has_shown_news = not result.marks <= self._marks
            self._marks |= result.marks
            result.findings = [each for each in result.findings if self._is_news(each)]
            repeating.tell_of(manner, result)
        self._push(function)

    def _is_news(self, finding: Finding) -> bool:
        """What a listed row shows too is no finding of a variation's. A kernel gets one warning of this kind."""
        is_a_warning = finding.kind == findings.WRONG_WHEN_VARIED.name and not self._foreman.orders.variations
        keys = {trials.identity(finding), *([finding.kernel] if is_a_warning else [])}
        is_news = keys.isdisjoint(self._told) and trials.identity(finding) not in self._listed_findings
        self._told |= keys
        return is_news

    @property
    def _listed_findings(self) -> set[Hashable]:
        return {trials.identity(each) for each in self._pool.findings if not each.varied}

    def _steps(self, function: _Function, name: str) -> Steps:
        seed = f"{self._foreman.orders.seed} {name}"
        ordered = rows.in_order(function.rows, seed)
        smallest_first = sorted(ordered, key=lambda each: (each.size // 2, each not in self._foreman.outcomes))
        base = yield from self._a_row_that_passes(smallest_first)
        if base is None:
            return
        function.limit = max(_LEAST_LIMIT, 10 * self._foreman.outcomes[base][0].seconds)
        # A size of 1 hides what a layout does, so the row with the fewest goes first.
        small = [each for each in ordered if each.size <= max(base.size + 4, 22)][:50]
        for_layouts = sorted([*small[:_ROWS_FOR_LAYOUTS], base], key=_ones_in)
        best = min(small, key=_ones_in, default=base)
        for_layouts = list(dict.fromkeys([best if _ones_in(best) < _ones_in(base) else base, *for_layouts]))
        listed = [each.parameters for each in self._foreman.tests if function_of(each.name) == name]
        changes = variations.of(listed, base.parameters, seed) if base.parameters else []
        if changes and base.size > _SIZE_OF_A_SLOW_ROW:
            cheaper = variations.with_a_small_batch(listed, base.parameters)
            changes = [each | {name: text for name, text in cheaper.items() if name not in each} for each in changes]
        function.variations_left = len(changes)
        # A large suite gives each function one turn, and both kinds need some. Layouts cannot make a slow row cheap.
        first = _VARIATIONS_FIRST if base.size > _SIZE_OF_A_SLOW_ROW else zlib.crc32(seed.encode()) % 2
        layouts = {first + 4 * turn: row for turn, row in enumerate(for_layouts)}
        for position in range(max(len(changes), max(layouts) + 1)):
            if position in layouts:
                yield layouts[position], OtherLayouts()
            if position < len(changes):
                function.variations_left -= 1
                yield base, OtherParameters(changes[position], frozenset(self._told | self._listed_findings))

    def _a_row_that_passes(self, ordered: Sequence[Test]) -> Generator[tuple[Test, Manner], None, Test | None]:
        """Find one that also launches a kernel."""
        tries = 0.0
        for row in ordered:
            if row not in self._foreman.outcomes:
                yield row, None
            outcome, ending = self._foreman.outcomes.get(row, (None, None))
            if outcome and ending and ending.status == "passed" and outcome.launches:
                return row
            tries += 0.1 if ending and ending.status == "skipped" else 1 if ending else _TRIES_FOR_A_ROW
            if tries >= _TRIES_FOR_A_ROW:
                break
        return None


def _ones_in(test: Test) -> int:
    return list(sizes_in(test.parameters).values()).count(1)
