"""The conformance suite's cases, summed up by feature."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fa_ci.records.conformance import FEATURES
from fa_ci.records.result import BROKEN, Case, CaseStatus

_SETBACKS: tuple[CaseStatus, ...] = (*BROKEN, "unsupported")


@dataclass(frozen=True)
class Feature:
    name: str
    counts: Counter[str]  # all its passes, and the other cases that are put down to it

    @property
    def status(self) -> str:
        if broken := next((status for status in BROKEN if self.counts[status]), None):
            return broken
        if self.counts["unsupported"]:
            return "partly supported" if self.counts["passed"] else "unsupported"
        return "passed" if self.counts["passed"] else "not reached"


def by_feature(cases: Sequence[Case]) -> list[Feature]:
    """A case uses several features. One that does not pass is put down to those that fare worst in that way.

    Else a package that lacks softcap would seem to lack every feature that softcap is paired with.
    """
    seen = {name: Counter(case.status for case in cases if name in case.features) for name in FEATURES}
    counts: dict[str, Counter[str]] = {name: Counter(passed=each["passed"]) for name, each in seen.items() if each}
    for case in cases:
        if case.status in _SETBACKS:
            known = [name for name in case.features if name in counts]
            shares = {
                name: seen[name][case.status] / (seen[name][case.status] + seen[name]["passed"]) for name in known
            }
            for name in known:
                counts[name][case.status] += shares[name] == max(shares.values())
    return [Feature(name, each) for name, each in counts.items()]


def missing(cases: Sequence[Case], required: Collection[str]) -> list[str]:
    """The required features that are not fully there."""
    lacking = [each for each in by_feature(cases) if each.counts["unsupported"] or each.status == "not reached"]
    return [each.name for each in lacking if each.name in required or "all" in required]
