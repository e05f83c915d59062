"""Decides whether what was seen of a fault, in a known failure or in a baseline, excuses what is seen now."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from fa_ci.analysis import causes, measures
from fa_ci.records.result import Case, Evidence

_NOT_FINITE = re.compile(r"\b(nan|inf)", re.IGNORECASE)


def of_case(case: Case) -> list[Evidence]:
    """Return the evidence with each cause on one line. Another runner's test has only its message to go by."""
    found = case.evidence or [Evidence()]
    return [replace(each, cause=causes.describe(case.status, each.cause or case.message)) for each in found]


def is_only_words(evidence: Evidence) -> bool:
    return not (evidence.part or evidence.function or evidence.statement or evidence.measures)


def is_about_the_same(seen: Evidence, now: Evidence) -> bool:
    """Say whether the same thing fails at the same place, whatever its size."""
    if (seen.part, seen.function, _steps(seen)) != (now.part, now.function, _steps(now)):
        return False
    if seen.measures or now.measures:
        return causes.opening(seen.cause) == causes.opening(now.cause)
    return causes.is_no_worse(causes.without_place(seen.cause), causes.without_place(now.cause))


def _steps(evidence: Evidence) -> list[str]:
    """Before Python 3.12 a comprehension has a frame of its own, so its statement comes twice."""
    return [step for step, _ in itertools.groupby(evidence.statement.split(" > "))]


def excuses(seen: Evidence, now: Evidence) -> bool:
    is_unmeasured = not seen.measures and now.measures
    if is_unmeasured and now.measures.get("not_finite") and not _NOT_FINITE.search(seen.cause):
        return False
    if is_only_words(seen):
        return causes.is_no_worse(seen.cause, now.cause)
    return is_about_the_same(seen, now) and (bool(is_unmeasured) or not measures.worse(seen.measures, now.measures))


def match(seen: Sequence[Evidence], now: Sequence[Evidence]) -> list[int | None]:
    """Return, for each part of a failure, the position in `seen` of what excuses it.

    Words alone say nothing of the later parts. So if they excuse the first, they stand for all.
    """
    by_part = defaultdict(list)
    for position, each in enumerate(seen):
        by_part[None if is_only_words(each) else each.part].append(position)
    found = [next((at for at in by_part[each.part] if excuses(seen[at], each)), None) for each in now]
    if by_part[""] or len(by_part) > 1:
        has_more_than_words = any(not is_only_words(each) and is_about_the_same(each, now[0]) for each in seen)
        if found[0] is not None or has_more_than_words:
            return found
    in_words = next((at for at in by_part[None] if excuses(seen[at], now[0])), None)
    return [in_words] * len(now) if in_words is not None else found


def says_too_little(seen: Evidence, now: Sequence[Evidence]) -> bool:
    """Say whether the failure could become worse, and still be excused."""
    if is_only_words(seen):
        return any(each.measures or each.part or each.function for each in now)
    return not seen.measures and any(each.measures for each in now if each.part == seen.part)


def note_what_is_new(seen: Sequence[Evidence], now: Sequence[Evidence], records: Sequence[Evidence]) -> None:
    """Mark the parts that nothing excuses. `records` are those of the result, from which `now` was made."""
    by_part = defaultdict(list)
    for each in seen:
        by_part[each.part].append(each)
    for record, each, position in zip(records, now, match(seen, now), strict=False):
        record.is_new = position is None
        before = next((old.measures for old in by_part[each.part] if is_about_the_same(old, each)), None)
        names = measures.worse(before, each.measures) if before and record.is_new else []
        record.was = {name: (before or {}).get(name, 0) for name in names}
