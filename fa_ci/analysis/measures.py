"""Says which measures of a fault have become clearly worse. Other seeds and other threads move them too, by less."""

from collections.abc import Iterator, Mapping

Measures = Mapping[str, float]

CLEARLY = 3  # times what was seen
_BY_CHANCE = 3  # more elements, where there were next to none
_FEW_ELEMENTS = 16
_RANGE_OF_ONE_VALUE = 100  # between two draws of a random number
_LARGEST_DROP = 0.25  # of its bound, for a measure that is better when it is higher
_SIZES = ("largest_error", "rms_error")
_DISTANCES = ("bytes_past_the_end", "bytes_before_the_start")


def worse(seen: Measures, now: Measures) -> list[str]:
    """Return the names. A measure that only one of the two has is passed over, unless its absence means none."""
    names = list(_counts(seen, now))
    names += [name for name in _DISTANCES if now.get(name, 0) > CLEARLY * seen.get(name, 0)]
    if now.get("places", 1) > seen.get("places", 1):
        names.append("places")
    if not _is_the_same_share_of_other_values(seen, now):
        names += [name for name in _SIZES if name in seen and now.get(name, 0) > CLEARLY * seen[name]]
        names += _of_a_comparison(seen, now)
    return names


def _counts(seen: Measures, now: Measures) -> Iterator[str]:
    elements = now.get("elements", 0)
    growth = max(elements / seen["elements"], 1) if seen.get("elements") else 1

    def has_grown(name: str) -> bool:
        before, after = seen.get(name, 0) * growth, now.get(name, 0)
        has_spread_to_all = after == elements > _FEW_ELEMENTS and 2 * before <= elements
        return after > CLEARLY * before + _BY_CHANCE or has_spread_to_all

    if has_grown("not_finite") or (now.get("not_finite") and not seen.get("not_finite")):
        yield "not_finite"
    if has_grown("unwritten"):
        yield "unwritten"
    # `wrong` counts the errors that are near the largest. When that has fallen, it counts smaller ones.
    if "wrong" in seen and has_grown("wrong") and now.get("largest_error", 0) >= 0.9 * seen.get("largest_error", 0):
        yield "wrong"


def _is_the_same_share_of_other_values(seen: Measures, now: Measures) -> bool:
    """A fault that scales or drops a few values has an error as random as they are, and the same relative error."""
    if any("relative_error" not in each or each.get("wrong", 0) > _FEW_ELEMENTS for each in (seen, now)):
        return False
    before = seen["relative_error"]
    is_the_same = abs(now["relative_error"] - before) <= 0.1 * min(before, abs(1 - before))
    return is_the_same and now.get("largest_error", 0) <= _RANGE_OF_ONE_VALUE * seen.get("largest_error", 0)


def _of_a_comparison(seen: Measures, now: Measures) -> list[str]:
    """Of the two sides of `too_high < too_low`, one is measured. The other is its bound, which often stays the same."""
    if not all(name in each for name in ("too_high", "too_low") for each in (seen, now)):
        return []
    if now["too_high"] == seen["too_high"]:
        return ["too_low"] if has_fallen(seen["too_low"], now["too_low"], bound=seen["too_high"]) else []
    is_a_ratio = 1 < seen["too_low"] < 2 and now["too_low"] == seen["too_low"]
    distance = abs(seen["too_high"] - (1 if is_a_ratio else 0))
    return ["too_high"] if now["too_high"] > seen["too_high"] + (CLEARLY - 1) * distance else []


def has_fallen(before: float, after: float, bound: float) -> bool:
    """Judge a measure that is better when it is higher. With a bound up to 1, it is a similarity, whose best is 1."""
    allowed = _LARGEST_DROP * max(abs(bound), abs(before))
    if 0 < bound <= 1:
        allowed = min(allowed, (CLEARLY - 1) * abs(1 - before))
    elif bound == 0:
        allowed = (CLEARLY - 1) * abs(before)
    return after < before - allowed
