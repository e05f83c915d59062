"""Yuen's t-test on trimmed means, which outliers hardly move.

SciPy has it, but would bring a numpy of its choice into environments whose torch and Triton need their own.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

_TRIM = 0.2
_LEAST_ERROR = 0.001  # equal samples are a matter of rounding, and prove no certainty
_MOST_FREEDOM = 200


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float
    freedom: int

    def chance_beyond(self, distance: float) -> float:
        """Return how often noise alone moves the estimate this far, in one given direction."""
        return tail(distance / max(self.error, _LEAST_ERROR), self.freedom)


def mean(values: Sequence[float]) -> Estimate:
    """Estimate the mean of at least two values."""
    count, ordered = len(values), sorted(values)
    cut = int(count * _TRIM) if count >= 10 else 0  # of fewer, too little would be left to show the noise
    kept = ordered[cut : count - cut]
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    centre = statistics.fmean(winsorised)
    variance = math.fsum((each - centre) ** 2 for each in winsorised) / (len(kept) * (len(kept) - 1))
    return Estimate(statistics.fmean(kept), math.sqrt(variance), len(kept) - 1)


def difference(before: Sequence[float], after: Sequence[float]) -> Estimate:
    sides = mean(before), mean(after)
    error = math.hypot(*(side.error for side in sides))
    spread = sum(side.error**4 / side.freedom for side in sides)
    freedom = int(error**4 / spread + 1e-9) if spread else sum(side.freedom for side in sides)
    return Estimate(sides[1].value - sides[0].value, error, max(freedom, 1))


def tail(t: float, freedom: int) -> float:
    """Return the chance that Student's t exceeds `t`, by the finite series that holds for whole degrees of freedom."""
    freedom = min(freedom, _MOST_FREEDOM)
    angle = math.atan(t / math.sqrt(freedom))
    odd = freedom % 2
    term, total = math.cos(angle) if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    within = (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total
    return max((1 - within) / 2, 0.0)
