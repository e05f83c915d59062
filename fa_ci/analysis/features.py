"""The conformance suite's cases, summed up by feature."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fa_ci.records.conformance import FEATURES, FUNCTIONS
from fa_ci.records.result import BROKEN, Case, CaseStatus

_FUNCTIONS = frozenset(FUNCTIONS.values())
_FRAME = _FUNCTIONS | {"backward"}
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
    """Sum up the cases by feature.

    A case uses several features, so one that does not pass has to be put down to some of them.
    Else a package that lacks softcap would seem to lack every feature that softcap is paired with. The
    suspects are the features that never pass, or else the most specific one of the simplest such case.
    """
    kinds = Counter((frozenset(case.features) & set(FEATURES), case.status) for case in cases)
    uses = Counter(name for case in cases for name in case.features)
    passes = Counter(name for case in cases if case.status == "passed" for name in case.features)
    counts: dict[str, Counter[str]] = {name: Counter(passed=passes[name]) for name in FEATURES if uses[name]}
    for status in _SETBACKS:
        ended = sorted(
            (used for used, its in kinds if its == status and used), key=lambda used: (len(used), sorted(used))
        )
        for used in ended:
            # The simplest case that ends the same way, among those whose features this one has too.
            simplest = next(each for each in ended if each <= used)
            options = simplest - _FRAME or simplest - _FUNCTIONS or simplest
            never = {name for name in used if not passes[name]}
            if not never or (status in BROKEN and options <= _FRAME):
                suspects = {min(sorted(options), key=uses.__getitem__)}
            else:
                suspects = never & _FUNCTIONS or {name for name in never if counts[name][status]} or never
            for name in suspects:
                counts[name][status] += kinds[used, status]
    return [Feature(name, each) for name, each in counts.items()]


def missing(cases: Sequence[Case], required: Collection[str]) -> list[str]:
    """Return the required features that are not fully there. One that is required by name must also have run."""
    tried = [case for case in cases if not case.needs_gpu]
    lacking = [each for each in by_feature(tried) if each.counts["unsupported"] or each.status == "not reached"]
    names = [each.name for each in lacking if each.name in required or "all" in required]
    ran = {name for case in cases if case.status in ("passed", *BROKEN) for name in case.features}
    return names + [name for name in required if name != "all" and name not in ran and name not in names]
