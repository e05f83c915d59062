"""What a test runner needs to know to choose among its tests: the time that it has, and what has changed."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Any

from fa_ci.records.result import Reach

# A distance counts the definitions that lead from a test to some code. A step that the source does not spell out, such
# as one through a registry, counts as this many.
UNSURE = 100.0

Distances = dict[str, dict[str, float | None]]  # by file and test function. None: it cannot get there


def function_of(test: str) -> str:
    """Return what the rows of a parametrised test have in common."""
    return test.partition("[")[0].partition(" (call ")[0]


def distance_in(distances: Distances, test: str) -> float | None:
    file, _, name = function_of(test).partition("::")
    if file not in distances:
        return UNSURE
    of_the_file = distances[file]
    for key in (name, name.partition("::")[0]):
        if key in of_the_file:
            return of_the_file[key]
    return min((each for each in of_the_file.values() if each is not None), default=None)  # it is generated


def is_one_file(first: str, second: str) -> bool:
    """A file's path depends on whether it was read in the source or imported, so only its end is compared."""
    return f"/{first}".endswith(f"/{second}") or f"/{second}".endswith(f"/{first}")


@dataclass(frozen=True)
class Focus:
    """A change."""

    leaves_out_the_rest: bool
    distances: Distances
    kernels: list[str]  # those that it has changed, themselves or through a helper
    lines: dict[str, list[int]]  # by the name of the kernel or the helper
    files: list[str]
    is_in_kernels_only: bool
    helpers: list[str] = field(default_factory=list)  # those of `kernels` that only other kernels call

    def is_reached_by(self, test: str, recorded: Reach | None, *, trusts_a_miss: bool = True) -> bool:
        """A test that launched nothing may have got its values from a cache, which another test had filled."""
        if recorded and self.is_touched_by([*recorded.kernels, *recorded.helpers], list(recorded.files)):
            return True
        is_complete = recorded and recorded.has_passed and recorded.is_current and recorded.kernels
        if trusts_a_miss and is_complete and self.is_in_kernels_only:
            return False
        return distance_in(self.distances, test) is not None

    def is_touched_by(self, kernels: list[str], files: list[str]) -> bool:
        if not set(self.kernels).isdisjoint(kernels):
            return True
        return not self.is_in_kernels_only and any(is_one_file(one, other) for one in files for other in self.files)


@dataclass(frozen=True)
class Selection:
    ends_at: float | None = None  # as `time.time` gives it
    budget: float = 0.0  # the seconds of the whole run, by which a test counts as slow
    calls: int = 1  # of pytest, which share the time
    seed: str = ""
    focus: Focus | None = None
    named_kernels: dict[str, dict[str, float]] = field(default_factory=dict)  # their distances, by test function
    reach: list[Reach] = field(default_factory=list)
    has_a_base: bool = False  # failures will be tried there, which takes time too
    ends_early: bool = False  # soon after a test that reaches the change has failed
    code_checks_of: list[str] | None = None  # the only kernels whose compiled code is worth the time

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Selection:
        fields["focus"] = fields["focus"] and Focus(**fields["focus"])
        fields["reach"] = [Reach(**each) for each in fields["reach"]]
        return cls(**fields)

    @property
    def is_over(self) -> bool:
        return self.ends_at is not None and time.time() >= self.ends_at

    def reach_by_test(self) -> dict[str, Reach]:
        return {test: each for each in self.reach for test in each.seconds}
