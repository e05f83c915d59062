"""Joins the sanitizer's findings, so that each fault appears once."""

from collections import Counter
from collections.abc import Hashable, Iterable
from copy import deepcopy
from dataclasses import replace

from fa_ci.analysis import excuses
from fa_ci.records.findings import KINDS, RECOMPILES
from fa_ci.records.result import Evidence, Finding


def identity(finding: Finding) -> Hashable:
    """Return what is the same each time that one run meets a fault."""
    if _is_once_per_kernel(finding):
        return finding.kind, finding.kernel
    return finding.kind, finding.kernel, finding.source, finding.argument


def describe(finding: Finding) -> str:
    """Put a fault in words that stay the same when lines are added above it, or the inputs change."""
    if _is_once_per_kernel(finding):
        return finding.kind
    subject = f"{finding.kind} of {finding.argument}" if finding.argument else finding.kind
    statement = "" if finding.statement.startswith("@") else finding.statement  # a decorator stands for the kernel
    return " ".join(f"{subject} at {finding.source.rpartition(':')[0]}: {statement}".split()).rstrip(":")


def _is_once_per_kernel(finding: Finding) -> bool:
    return finding.kind in KINDS and KINDS[finding.kind].once_per_kernel


def evidence_of(finding: Finding) -> list[Evidence]:
    return [replace(each, cause=describe(finding)) for each in finding.evidence or [Evidence()]]


def is_among(finding: Finding, others: Iterable[Finding]) -> bool:
    """Say whether one of the others is the same fault, and is not clearly milder."""
    alike = [other for other in others if (other.kernel, other.kind) == (finding.kernel, finding.kind)]
    seen, now = [each for other in alike for each in evidence_of(other)], evidence_of(finding)
    if seen:
        excuses.note_what_is_new(seen, now, finding.evidence)
    return None not in excuses.match(seen, now)


def count_places(findings: Iterable[Finding]) -> None:
    """A function can have one statement on several lines. An excuse for one of them is none for the next."""
    statements = [
        ((finding.kind, finding.kernel, finding.argument, each.part, each.function, each.statement), each)
        for finding in findings
        for each in finding.evidence
    ]
    counts = Counter(key for key, _ in statements)
    for key, each in statements:
        if counts[key] > 1:
            each.measures["places"] = counts[key]


def _keep_the_worst(first: Finding, again: Finding) -> None:
    by_part = {each.part: each for each in first.evidence}
    for each in again.evidence:
        if each.part not in by_part:
            first.evidence.append(each)
            continue
        worst = by_part[each.part].measures
        worst.update({name: max(value, worst.get(name, value)) for name, value in each.measures.items()})


def absorb(first: Finding, again: Finding) -> None:
    if again.kind == RECOMPILES.name:  # each of its reports counts all that went before
        if again.count >= first.count:
            first.message, first.count = again.message, again.count
        return
    first.count += again.count
    _keep_the_worst(first, again)
    first.script, first.avoided_by = first.script or again.script, first.avoided_by or again.avoided_by
    if again.severity == "error" and first.severity == "warning":
        first.severity, first.message = again.severity, again.message


def joined(findings: Iterable[Finding]) -> list[Finding]:
    found: dict[Hashable, Finding] = {}
    for finding in findings:
        if first := found.get(identity(finding)):
            absorb(first, finding)
        else:
            found[identity(finding)] = deepcopy(finding)
    count_places(found.values())
    return list(found.values())
