"""The smallest pieces of a report's sentences."""

from collections.abc import Sequence

MAX_NAMES = 3  # in one note


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Sequence[str]) -> str:
    shown = ", ".join(names[:MAX_NAMES])
    return f"{shown} and {len(names) - MAX_NAMES:,} more" if len(names) > MAX_NAMES else shown


def ranges(numbers: Sequence[int]) -> str:
    """Write 3, 4, 5 and 9 as `3-5, 9`."""
    given = set(numbers)
    starts = sorted(each for each in given if each - 1 not in given)
    ends = sorted(each for each in given if each + 1 not in given)
    return ", ".join(f"{start}-{end}" if end > start else str(start) for start, end in zip(starts, ends, strict=True))


def span(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 0):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
