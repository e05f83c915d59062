"""The sanitizer's findings and its coverage in words and table cells."""

from collections.abc import Sequence

from fa_ci.records.findings import KINDS
from fa_ci.records.result import Coverage, Finding
from fa_ci.reports.phrases import ranges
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
    if finding.avoided_by:
        lines.append(f"It is gone with {finding.avoided_by}.")
    if finding.script:
        lines.append(f"Among the results, {finding.script} shows it with Triton alone, for a report to its makers.")
    if finding.variation:
        lines.append(f"Varied: {finding.variation}.")
    if finding.row:
        lines.append(f"Add to the test: {finding.row}")
    return "\n".join(lines)


def _status(kernel: Coverage, *, is_partial: bool) -> str:
    if kernel.ran or kernel.compiled:
        return "run for values" if kernel.ran else "compiled"
    if kernel.is_foreign:
        return "not for this platform"
    return "not reached" if is_partial else "never reached"


def _unrun_lines(kernel: Coverage) -> str:
    """A helper's lines are named after it."""
    by_function = {key.partition(" at ")[0]: ranges(lines) for key, lines in kernel.unrun_lines.items() if lines}
    return "; ".join(text if name == kernel.kernel else f"{name}: {text}" for name, text in by_function.items()) or "-"


def coverage_table(coverage: Sequence[Coverage], *, is_partial: bool) -> Table:
    rows = [
        [
            f"{each.kernel} (changed)" if each.changed else each.kernel,
            each.source,
            _status(each, is_partial=is_partial),
            f"{len(each.checked)} of {each.configurations}" if each.configurations else "-",
            _unrun_lines(each),
        ]
        for each in sorted(
            coverage, key=lambda each: (not each.changed, not each.ran, not each.compiled, each.is_foreign)
        )
    ]
    return Table("Coverage", ["kernel", "source", "how far", "configurations checked", "lines that no test ran"], rows)
