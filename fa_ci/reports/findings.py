"""The sanitizer's findings and its coverage in words and table cells."""

from collections.abc import Sequence

from fa_ci.records.findings import KINDS
from fa_ci.records.result import Coverage, Finding
from fa_ci.reports.table import Table


def headline(finding: Finding) -> str:
    kind = KINDS.get(finding.kind)  # a later release may have written the result
    return f"{finding.kernel} {kind.title if kind else f'has a finding of the kind {finding.kind}'}"


def advice(finding: Finding) -> str:
    return KINDS[finding.kind].advice if finding.kind in KINDS else ""


def details(finding: Finding) -> str:
    lines = [finding.message]
    if finding.source:
        has_code = finding.statement and not finding.statement.startswith("@")
        lines.append(f"at {finding.source}: {finding.statement}" if has_code else f"at {finding.source}")
    if finding.count > 1:
        lines.append(f"Met in {finding.count:,} launches{f', first in {finding.test}' if finding.test else ''}.")
    elif finding.test:
        lines.append(f"Met in {finding.test}.")
    return "\n".join(lines)


def _status(kernel: Coverage) -> str:
    if kernel.ran:
        return "run for values"
    return "compiled" if kernel.compiled else "never reached"


def coverage_table(coverage: Sequence[Coverage]) -> Table:
    rows = [
        [
            each.kernel,
            each.source,
            _status(each),
            f"{len(each.checked)} of {each.configurations}" if each.configurations else "-",
        ]
        for each in sorted(coverage, key=lambda each: (not each.ran, not each.compiled))
    ]
    return Table("Coverage", ["kernel", "source", "how far", "configurations checked"], rows)
