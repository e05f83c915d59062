"""The search for the first bad one in a row of candidates, some of which cannot be judged."""

from collections.abc import Callable, Sequence
from typing import Literal

Finding = Literal["good", "bad", "skip"]


def first_bad(candidates: Sequence[str], judge: Callable[[str], Finding]) -> list[str]:
    """Return the first bad candidate, or several where skips hide which it is.

    The first must be good and the last bad.
    """
    good, bad = 0, len(candidates) - 1
    skipped: set[int] = set()
    while untried := [index for index in range(good + 1, bad) if index not in skipped]:
        index = untried[len(untried) // 2]
        finding = judge(candidates[index])
        if finding == "good":
            good = index
        elif finding == "bad":
            bad = index
        else:
            skipped.add(index)
    return list(candidates[good + 1 : bad + 1])
