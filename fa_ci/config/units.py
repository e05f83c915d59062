"""Which way is faster, by a unit's name."""

import re

_RATE = re.compile(r"(?<![a-z])([kmgtp]?flop(s|/s)?(/s)?|[kmgt]i?b(ps|/s)|\w+/s(ec)?|%)(?![a-z])", re.IGNORECASE)
_COST = re.compile(
    r"(?<![a-z])([mnuµμ]?s|sec|(milli|micro|nano)?seconds|cycles|[kmg]i?b|bytes)(?![a-z])", re.IGNORECASE
)
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
_SCALES = (
    {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9},
    {f"{prefix}{name}": size for prefix, size in _PREFIXES.items() for name in ("flops", "flop/s", "flops/s")},
    {f"{prefix}{name}": size for prefix, size in _PREFIXES.items() for name in ("b/s", "bps")},
)


def find(text: str) -> str | None:
    """Return the unit that a label mentions."""
    match = _RATE.search(text) or _COST.search(text)
    return match[0] if match else None


def higher_is_better(unit: str) -> bool | None:
    if _RATE.search(unit):
        return True
    return False if _COST.search(unit) else None


def ratio(old: str, new: str) -> float | None:
    """Return the factor that turns a value in the unit `old` into `new`, or None if they measure different things."""
    if old == new:
        return 1.0
    for scale in _SCALES:
        if old.lower() in scale and new.lower() in scale:
            return scale[old.lower()] / scale[new.lower()]
    return None
