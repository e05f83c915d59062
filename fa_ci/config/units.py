"""Which way is faster, by a unit's name."""

import re

_RATE = re.compile(r"(?<![a-z])([kmgtp]?flop(s|/s)?(/s)?|[kmgt]i?b(ps|/s)|\w+/s(ec)?|%)(?![a-z])", re.IGNORECASE)
_COST = re.compile(
    r"(?<![a-z])([mnuµμ]?s|sec|(milli|micro|nano)?seconds|cycles|[kmg]i?b|bytes)(?![a-z])", re.IGNORECASE
)


def find(text: str) -> str | None:
    """Return the unit that a label mentions."""
    match = _RATE.search(text) or _COST.search(text)
    return match[0] if match else None


def higher_is_better(unit: str) -> bool | None:
    if _RATE.search(unit):
        return True
    return False if _COST.search(unit) else None
