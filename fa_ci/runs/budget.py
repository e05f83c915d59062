"""The wall time that the compile and the test stage share."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fa_ci.errors import PackageError

_SPARE_SHARE = 0.04  # for stopping what runs, and for the reports
_LEAST_SECONDS_ON_THE_BASE = 60.0


@dataclass
class Budget:
    """All times are None if there is no limit."""

    seconds: float | None = None
    ends_at: float | None = None  # of the whole, while a stage runs
    stage_ends_at: float | None = None
    _used: float = 0.0

    @contextmanager
    def stage(self, share: float = 1.0) -> Iterator[None]:
        """Give a stage this share of the time that is left. What it does not use goes to the next.

        What it overruns, as when it tries failures on the base, costs the next at most half of its time. Only
        after a stage that has failed can none be left, because the verdict no longer depends on the next.
        """
        start, counts_until = time.time(), math.inf
        if self.seconds is not None:
            left = self.seconds * (1 - _SPARE_SHARE) - self._used
            self.ends_at, self.stage_ends_at = start + left, start + left * share
            counts_until = (self.stage_ends_at + self.ends_at) / 2
        try:
            yield
        except PackageError:
            counts_until = math.inf
            raise
        finally:
            self._used += max(min(time.time(), counts_until) - start, 0)

    @property
    def is_nearly_over(self) -> bool:
        """Say whether so little is left that another command would hardly get through its imports."""
        return bool(self.seconds and self.ends_at and self.ends_at - time.time() < self.seconds * _SPARE_SHARE)

    def end_of_one_in(self, parts: int) -> float | None:
        """Return when the next of so many equal parts of the stage has to end."""
        return self.stage_ends_at and time.time() + (self.stage_ends_at - time.time()) / parts

    def end_on_the_base(self) -> float | None:
        """It can lie past the budget, since an old fault that is not tried there turns the run red."""
        return self.ends_at and max(self.ends_at, time.time() + _LEAST_SECONDS_ON_THE_BASE)
