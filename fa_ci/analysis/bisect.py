"""The search for the first bad one in a row of candidates, some of which cannot be judged."""

from collections.abc import Callable, Sequence
from typing import Literal

Finding = Literal["good", "bad", "skip"]


def first_bad(candidates: Sequence[str], judge: Callable[[str], Finding]) -> list[str]:
    """The first is known to be good and the last bad. Several are returned where skips hide which it is."""
    good, bad = 0, len(candidates) - 1
    skipped: set[int] = set()
    while untried := [index for index in range(good + 1, bad) if index not in skipped]:
        index = untried[len(untried) // 2]
        finding = judge(candidates[index])
        if finding == "skip":
            skipped.add(index)
        good, bad = index if finding == "good" else good, index if finding == "bad" else bad
    return list(candidates[good + 1 : bad + 1])
