"""A comparison of two results, for the terminal and as Markdown."""

from collections.abc import Iterator, Sequence

from rich.console import Console

from fa_ci.analysis.compare import FIGURES, Comparison, KernelChange
from fa_ci.reports import console as console_report
from fa_ci.reports import findings, kernels, markdown, phrases, speeds, wording
from fa_ci.reports.table import Table

VENDORS = {"rocm": "AMD", "cuda": "NVIDIA"}
_LABELS = {"shared_bytes": "shared", "tensor_memory_columns": "tensor memory"}


def show(console: Console, comparison: Comparison) -> None:
    for table in _tables(comparison):
        console_report.show_table(console, table, max_rows=200)
    for title, text in _news(comparison)[: console_report.MAX_FAILURES]:
        console_report.section(console, title, text)
    console_report.section(console, "Summary", "\n".join(_summary(comparison)))


def as_markdown(comparison: Comparison) -> list[str]:
    parts = [f"## {markdown.text(wording.subject(comparison.head))}"]
    parts.append(markdown.bullets(list(_summary(comparison))))
    for title, text in _news(comparison)[: markdown.MAX_FAILURES]:
        parts.append(f"### {markdown.text(title)}\n\n{markdown.block(text)}")
    return [*parts, *map(markdown.table, _tables(comparison))]


def _news(comparison: Comparison) -> list[tuple[str, str]]:
    new = [change.kernel for each in comparison.kernels.values() for change in each if change.is_regression]
    news = [(f"New: {kernels.headline(kernel)}", kernels.details(kernel)) for kernel in new]
    found = sorted(comparison.new_findings, key=lambda finding: not finding.blocks)
    return news + [(f"New {each.severity}: {findings.headline(each)}", findings.details(each)) for each in found]


def _summary(comparison: Comparison) -> Iterator[str]:
    base, head = comparison.base, comparison.head
    yield wording.with_note(f"Verdict: {_arrow(base.verdict, head.verdict)}", wording.first_line(head.reason))
    measured = wording.environment(base), wording.environment(head)
    for part in ("Triton", "torch", "GPU", "Package commit"):
        if measured[0].get(part) != measured[1].get(part):
            yield f"{part}: {_arrow(*(each.get(part, 'none') for each in measured))}"
    if base.device != head.device:
        yield f"Device: {_arrow(base.device, head.device)}"
    for vendor, changes in comparison.kernels.items():
        total = phrases.plural(comparison.compared[vendor], "configuration")
        broken = sum(change.is_regression for change in changes)
        news = f"{len(changes)} of {total} changed"
        if broken:
            news += f", {broken} newly failing"
        yield f"{VENDORS[vendor]}: {news if changes else f'unchanged ({total})'}"
    if comparison.one_sided_archs:
        yield f"Not compared, since only one run compiled for them: {', '.join(comparison.one_sided_archs)}"
    if base.tests and head.tests:
        broken = sum(change.is_regression for change in comparison.tests)
        news = f"{len(comparison.tests)} changed, {broken} newly failing" if comparison.tests else "unchanged"
        yield f"Tests: {news}"
    if errors := comparison.errors:
        worst = max((each.worst.ratio for each in errors if each.is_loss), default=None)
        yield f"Accuracy: {f'errors are up to {worst:.1f} times as large, within the bounds' if worst else 'no loss'}"
    yield from (f"Stage {after.name}: {_arrow(before.status, after.status)}" for before, after in comparison.stages)
    yield f"Times: {speeds.tally(comparison.times) or 'the runs share no benchmark'}"


def _tables(comparison: Comparison) -> Iterator[Table]:
    for vendor, changes in comparison.kernels.items():
        worst_first = sorted(changes, key=lambda change: not change.is_regression)
        rows = [
            [
                change.kernel.arch,
                change.kernel.name,
                wording.first_line(change.kernel.launch, 80),
                _kernel_change(change),
            ]
            for change in worst_first
        ]
        if rows:
            yield Table(f"Kernels on {VENDORS[vendor]}", ["arch", "kernel", "launch", "change"], rows)
    if comparison.tests:
        rows = [
            [case.id, _arrow(*(each.status if each else "absent" for each in (change.before, change.after)))]
            for change in sorted(comparison.tests, key=lambda change: not change.is_regression)
            if (case := change.after or change.before)
        ]
        yield Table("Tests", ["test", "change"], rows)
    if losses := [each for each in comparison.errors if each.is_loss]:
        rows = [
            [
                each.inputs,
                each.tensor,
                _arrow(f"{each.other:.1e}", f"{each.error:.1e}"),
                f"{each.ratio:.2f}",
                f"{each.worst.ratio:.2f}",
                each.worst.case.id,
            ]
            for each in losses
        ]
        yield Table("Loss of accuracy", ["inputs", "tensor", "relative error", "ratio", "worst", "worst case"], rows)
    yield from speeds.changes(comparison.times, "", brief=True)


def _kernel_change(change: KernelChange) -> str:
    before, after = change.before, change.after
    if before is None or after is None:
        figures = f"shared {kernels.number(change.kernel.shared_bytes)}"
        return f"{'new' if after else 'no longer launched'}: {kernels.status(change.kernel)}, {figures}"
    parts = []
    if kernels.status(before) != kernels.status(after):
        parts.append(_arrow(kernels.status(before), kernels.status(after)))
    for name in {**after.settings, **before.settings}:
        old, new = before.settings.get(name, "unset"), after.settings.get(name, "unset")
        if old != new:
            parts.append(f"{name} {_arrow(old, new)}")
    for name in FIGURES:
        old, new = (kernels.number(getattr(each, name)) for each in (before, after))
        if old != new:
            parts.append(f"{_LABELS.get(name, name)} {_arrow(old, new)}")
    if before.code and all(getattr(before, name) == getattr(after, name) for name in ("code", *FIGURES)):
        parts.append("the same instructions")
    return ", ".join(parts) or "other instructions, the same figures"


def _arrow(before: str, after: str) -> str:
    return before if before == after else f"{before} -> {after}"


def outcome(comparisons: Sequence[Comparison]) -> str:
    failures, slowdowns = (sum(getattr(each, name) for each in comparisons) for name in ("regressions", "slowdowns"))
    first = phrases.plural(failures, "new failure") if failures else "no new failure"
    text = f"{first} and {phrases.plural(slowdowns, 'slowdown')}" if slowdowns else first
    is_less_accurate = any(error.is_loss for each in comparisons for error in each.errors)
    return f"{text}; less accurate, within the bounds" if is_less_accurate else text
