"""Joins the sanitizer's findings and its coverage, so that each fault and each kernel appears once."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from fa_ci.records.findings import KINDS, RECOMPILES
from fa_ci.records.result import Coverage, Finding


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


def is_among(finding: Finding, others: Iterable[Finding]) -> bool:
    return any(other.kernel == finding.kernel and describe(other) == describe(finding) for other in others)


def absorb(first: Finding, again: Finding) -> None:
    if again.kind == RECOMPILES.name:  # each of its reports counts all that went before
        if again.count >= first.count:
            first.message, first.count = again.message, again.count
        return
    first.count += again.count
    if again.severity == "error" and first.severity == "warning":
        first.severity, first.message = again.severity, again.message


def joined(findings: Iterable[Finding]) -> list[Finding]:
    found: dict[Hashable, Finding] = {}
    for finding in findings:
        if first := found.get(identity(finding)):
            absorb(first, finding)
        else:
            found[identity(finding)] = replace(finding)
    return list(found.values())


def joined_coverage(parts: Iterable[Coverage]) -> list[Coverage]:
    """A file's path depends on whether it was read in the source or imported, so only its end is compared."""
    by_name: dict[str, list[Coverage]] = {}
    for part in parts:
        namesakes = by_name.setdefault(part.kernel, [])
        whole = next((each for each in namesakes if _is_one_file(each.source, part.source)), None)
        if whole is None:
            namesakes.append(replace(part))
            continue
        whole.compiled |= part.compiled
        whole.ran |= part.ran
        whole.configurations = max(whole.configurations, part.configurations)
        whole.checked = sorted({*whole.checked, *part.checked})
    return [each for namesakes in by_name.values() for each in namesakes]


def _is_one_file(first: str, second: str) -> bool:
    one, other = (f"/{source.rpartition(':')[0]}" for source in (first, second))
    return one.endswith(other) or other.endswith(one)
