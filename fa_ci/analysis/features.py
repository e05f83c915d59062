"""The conformance suite's cases, summed up by feature."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fa_ci.records.conformance import FEATURES, FUNCTION_NAMES
from fa_ci.records.result import BROKEN, Case, CaseStatus

_FUNCTIONS = frozenset(FUNCTION_NAMES)
_FRAME = _FUNCTIONS | {"backward"}
_DEFAULTS = ("fp16", "non-causal")  # a case has these for lack of another option
_SETBACKS: tuple[CaseStatus, ...] = (*BROKEN, "unsupported")

Counts = dict[str, Counter[str]]


@dataclass(frozen=True)
class Feature:
    name: str
    counts: Counter[str]  # all its passes, and the other cases that are put down to it

    @property
    def was_checked(self) -> bool:
        return any(self.counts[status] for status in ("passed", *BROKEN))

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
    Else a package that lacks softcap would seem to lack every feature that softcap is paired with.
    """
    uses = Counter(name for case in cases for name in case.features)
    passes = Counter(name for case in cases if case.status == "passed" for name in case.features)
    counts: Counts = {name: Counter(passed=passes[name]) for name in FEATURES if uses[name]}
    ran = {name for case in cases if case.status in ("passed", *BROKEN) for name in case.features}
    by_id = {case.id: case for case in cases}
    unexplained = []
    for case in cases:
        lost = set(case.features) - set(by_id.get(case.tried_as, case).features)  # in the form that was accepted
        for name in (lost - ran or lost) & counts.keys():
            counts[name]["unsupported"] += 1
        if not lost:
            unexplained.append(case)
    _blame(unexplained, counts, uses, ran)
    refused = Counter(
        name for case in cases if case.status == "unsupported" and not case.needs_gpu for name in case.features
    )
    for name, own in counts.items():
        if refused[name] == uses[name] and not own["unsupported"]:  # no form of it runs
            own["unsupported"] = refused[name]
    return [Feature(name, each) for name, each in counts.items()]


def _blame(cases: Sequence[Case], counts: Counts, uses: Counter[str], ran: set[str]) -> None:
    """Blame the features that never pass, or else the most specific one of the simplest case that ends alike."""
    innocent = {name for name in _DEFAULTS if name in counts and counts[name]["passed"]}
    kinds = Counter((frozenset(case.features) & (counts.keys() - innocent), case.status) for case in cases)
    for status in _SETBACKS:
        ended = sorted(
            (used for used, its in kinds if its == status and used), key=lambda used: (len(used), sorted(used))
        )
        for used in ended:
            # The simplest case that ends the same way, among those whose features this one has too.
            simplest = next(each for each in ended if each <= used)
            options = simplest - _FRAME or simplest - _FUNCTIONS or simplest
            never = {name for name in used if not counts[name]["passed"]}
            if status == "unsupported":
                never -= ran
            if not never or (status in BROKEN and options <= _FRAME):
                suspects = {min(sorted(options), key=uses.__getitem__)}
            else:
                suspects = never & _FUNCTIONS or {name for name in never if counts[name][status]} or never
            for name in suspects:
                counts[name][status] += kinds[used, status]


def missing(cases: Sequence[Case], required: Collection[str], *, is_partial: bool = False) -> list[str]:
    """Return the required features that are not fully there. One that is required by name must also have run.

    If some cases were left out, only a feature that was refused is known to be missing.
    """
    tried = [case for case in cases if not case.needs_gpu and not (case.status == "skipped" and "fp8" in case.features)]
    names = [name for name in _lacking(tried) if name in required or "all" in required]
    if is_partial:
        return [each.name for each in by_feature(tried) if each.name in names and each.counts["unsupported"]]
    ran = {name for case in cases if case.status in ("passed", *BROKEN) for name in case.features}
    return list(dict.fromkeys(names + [name for name in required if name != "all" and name not in ran]))


def checked_something(cases: Sequence[Case]) -> bool:
    """An empty sequence can pass with no kernel at all, which says nothing of the kernels that need a GPU."""
    needs_gpu = any(case.needs_gpu for case in cases)
    return any(case.was_checked and not (needs_gpu and "empty" in case.features) for case in cases)


def _lacking(cases: Sequence[Case]) -> list[str]:
    return [each.name for each in by_feature(cases) if each.counts["unsupported"] or each.status == "not reached"]
