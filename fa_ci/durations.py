"""A span of time as users type it, such as `90s`, `10m` or `1h30m`."""

import re
from typing import Any

NO_LIMIT = "none"
_UNITS = {"h": 3600, "m": 60, "min": 60, "s": 1, "": 1}
_PART = r"([0-9]+(?:\.[0-9]+)?) ?(h|min|m|s|$) ?"
_LONGEST = 30 * 86400


class Duration(str):
    @classmethod
    def parse(cls, given: object) -> "Duration":
        duration = cls(str(given).strip().lower())
        is_well_formed = len(duration) < 40 and re.fullmatch(f"({_PART})+", duration)
        if duration != NO_LIMIT and not (is_well_formed and 1 <= (duration.seconds or 0) <= _LONGEST):
            raise ValueError(f"expected a time from 1s to 720h, such as 90s or 10m, or {NO_LIMIT}, not '{given}'")
        return duration

    @property
    def seconds(self) -> float | None:
        if self == NO_LIMIT:
            return None
        return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, self))

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(cls.parse, core_schema.str_schema())
