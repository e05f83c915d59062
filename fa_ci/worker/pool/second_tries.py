"""Runs each failed test again, alone in a fresh worker.

A pool changes the order of a suite, and runs its tests side by side. A failure that comes only from that is cleared.
"""

from __future__ import annotations

import itertools
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from fa_ci.records.events import Cleared, Finished, Retried
from fa_ci.records.messages import emit
from fa_ci.records.result import BROKEN
from fa_ci.records.suites import MAX_RETRIES
from fa_ci.worker.pool.rows import Test
from fa_ci.worker.pool.serving import Job
from fa_ci.worker.pool.workers import Outcome, Pool

_TRIES_OF_A_CAUSE = 2  # under a budget, once they have failed again
_SECONDS_TO_FORK = 0.5
_SECONDS_FOR_OTHERS = 30.0  # to run before it
_MOST_OTHERS = 50
_OF_A_SHARED_THING = re.compile(r"(OS|File\w+|Connection\w+|Permission|DistNetwork)Error|already in use|EADDRINUSE")


@dataclass
class SecondTries:
    pool: Pool
    tests: Sequence[Test]  # all of the suite
    ending_of: Callable[[Outcome], Finished | None]
    ends_at: float | None
    seconds_by_test: dict[int, float] = field(default_factory=dict)
    seconds_needed: float = 0.0
    _failures: list[tuple[Outcome, Finished]] = field(default_factory=list)
    _by_cause: Counter[str] = field(default_factory=Counter)
    _independent_files: set[str] = field(default_factory=set)

    def note(self, outcome: Outcome, ending: Finished) -> None:
        self._failures.append((outcome, ending))
        self._by_cause[_cause_of(ending)] += 1
        if self._by_cause[_cause_of(ending)] <= _TRIES_OF_A_CAUSE and outcome.ending != "hung":
            self.seconds_needed += outcome.seconds + _SECONDS_TO_FORK

    def run(self) -> list[Test]:
        """Return the tests that were cleared."""
        cleared, tries = [], 0
        confirmed: Counter[str] = Counter()
        failures, self._failures, self.seconds_needed = self._failures, [], 0.0
        if self.ends_at:  # an old fault tends to fail many tests, and chance few
            failures.sort(key=lambda each: (self._by_cause[_cause_of(each[1])], each[0].seconds))
        for first, ending in failures:
            is_enough = confirmed[_cause_of(ending)] >= _TRIES_OF_A_CAUSE or first.ending == "hung"
            second = None
            if tries < MAX_RETRIES and not (self.ends_at and is_enough):
                tries += 1
                second = self._try(first, Job(first.test.number, is_a_retry=True))
            if second and (
                self._was_disturbed(first, ending) if second.status == "passed" else self._needs_others(first, ending)
            ):
                emit(Cleared(ending.id))
                cleared.append(first.test)
                continue
            confirmed[_cause_of(ending)] += bool(second and second.status in BROKEN)
            emit(Retried(ending.id, second.status, second.evidence) if second else Retried(ending.id, None))
        return cleared

    def _try(self, first: Outcome, job: Job, most_seconds: float = float("inf")) -> Finished | None:
        """Return None if there is no time for it."""
        if self.ends_at:
            most_seconds = min(most_seconds, self.ends_at - time.time())
            if most_seconds < first.seconds / 2:
                return None
        return self.ending_of(self.pool.run_alone(first.test, job, lambda seconds: seconds > most_seconds))

    def _was_disturbed(self, first: Outcome, ending: Finished) -> bool:
        """It has passed alone. Say whether the pool made it fail, and neither chance nor the suite's own order."""
        job = Job(first.test.number, is_a_retry=True)
        if first.had_company and _OF_A_SHARED_THING.search(ending.message.partition("\n\n")[0]):
            return True
        if first.ending != "done" or (first.history == sorted(first.history) and first.history[-1:] < [job.number]):
            return False  # the suite's own order would do the same to it
        with_its_numbers = self._try(first, replace(job, random_state=first.answer.random_state))
        if not with_its_numbers or with_its_numbers.status != "passed":
            return False
        if self._latest(first.history) == first.history and self._passes_after(first, first.history):
            return False
        return self._passes_after(first, self._latest(sorted(each for each in first.history if each < job.number)))

    def _latest(self, history: list[int]) -> list[int]:
        """Return as many of the last tests as there is time to run again."""
        totals = itertools.accumulate(self.seconds_by_test.get(each, 0) for each in reversed(history))
        return history[len(history) - sum(each <= _SECONDS_FOR_OTHERS / 2 for each in totals) :]

    def _passes_after(self, first: Outcome, others: list[int]) -> bool:
        job = Job(first.test.number, after=others, is_a_retry=True)
        ending = self._try(first, job, _SECONDS_FOR_OTHERS + first.seconds)
        return ending is not None and ending.status == "passed"

    def _needs_others(self, first: Outcome, ending: Finished) -> bool:
        """It fails alone too. Say whether it passes after the tests above it in its file, as the suite would run it."""
        test = first.test
        above = [each.number for each in self.tests[: test.number] if each.file == test.file][-_MOST_OTHERS:]
        has_compared_tensors = any(each.measures.get("elements", 0) > 1 for each in ending.evidence)
        has_had_them = not above or first.history[-len(above) :] == above
        if has_had_them or has_compared_tensors or test.file in self._independent_files:
            return False
        for others in dict.fromkeys([tuple(above[-1:]), tuple(above)]):  # often it only must not be the first
            job = Job(test.number, after=others, is_a_retry=True)
            in_order = self._try(first, job, _SECONDS_FOR_OTHERS / (3 if self.ends_at else 1))
            if in_order and in_order.status == "passed":
                return True
        self._independent_files.add(test.file)
        return False


def _cause_of(ending: Finished) -> str:
    return f"{ending.message.partition(':')[0].partition(' ')[0]} at {ending.source or ending.id.partition('[')[0]}"
