"""What differs between two results."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from fa_ci.analysis import accuracy, findings, speed, triage
from fa_ci.records.result import BROKEN, Case, Change, Finding, Kernel, Result, Stage
from fa_ci.records.targets import vendor_of

T = TypeVar("T")

FIGURES = ("shared_bytes", "tensor_memory_columns", "registers", "spills")


@dataclass(frozen=True)
class KernelChange:
    before: Kernel | None
    after: Kernel | None

    @property
    def kernel(self) -> Kernel:
        kernel = self.after or self.before
        assert kernel
        return kernel

    @property
    def is_regression(self) -> bool:
        if not (self.after and self.after.blocks):
            return False
        if not (self.before and self.before.blocks):
            return True
        return self.after.status != self.before.status or (self.after.shared_bytes or 0) > (
            self.before.shared_bytes or 0
        )


@dataclass(frozen=True)
class CaseChange:
    before: Case | None
    after: Case | None

    @property
    def is_regression(self) -> bool:
        if not (self.after and self.after.blocks):
            return False
        return not (self.before and self.before.status in BROKEN and triage.is_no_worse(self.before, self.after))


@dataclass(frozen=True)
class Comparison:
    base: Result
    head: Result
    kernels: dict[str, list[KernelChange]]  # by vendor, with an empty list for one where nothing changed
    compared: dict[str, int]  # configurations by vendor
    one_sided_archs: list[str]
    tests: list[CaseChange]
    stages: list[tuple[Stage, Stage]]
    times: list[Change]

    @property
    def new_findings(self) -> list[Finding]:
        return [each for each in self.head.findings if not findings.is_among(each, self.base.findings)]

    @property
    def errors(self) -> list[accuracy.Accuracy]:
        """Return the errors of the conformance cases that passed in both runs."""
        return accuracy.beside_the_base(self.base.tests, self.head.tests)

    @property
    def regressions(self) -> int:
        changes: list[KernelChange | CaseChange] = [*self.tests, *(c for each in self.kernels.values() for c in each)]
        found = sum(change.is_regression for change in changes) + sum(each.blocks for each in self.new_findings)
        # A slowdown is judged here anew, whatever the run itself made of it.
        was_slower = any(change.verdict == "slower" for change in self.head.changes)
        failed = [stage.name for stage in self.head.stages if stage.status == "failed"]
        only_slower = was_slower and failed == ["bench"] and not any(gap.blocks for gap in self.head.gaps)
        return found or int(self.base.verdict == "passed" and self.head.verdict == "failed" and not only_slower)

    @property
    def slowdowns(self) -> int:
        return sum(change.verdict == "slower" for change in self.times)

    @property
    def has_common_ground(self) -> bool:
        ran = [{(case.suite, case.id) for case in result.tests} for result in (self.base, self.head)]
        return bool(self.compared or any(change.verdict for change in self.times) or ran[0] & ran[1])


def compare(
    base: Result, head: Result, min_effect: float | None = None, times: list[Change] | None = None
) -> Comparison:
    """Find what differs. `times` are verdicts from timing the two in turns, which beat those from stored samples."""
    archs = [{kernel.arch for kernel in result.kernels} for result in (base, head)]
    pairs = list(_pair_kernels(base.kernels, head.kernels, archs[0] & archs[1]))
    # What blocks is news even where the other run has nothing to set against it.
    pairs += [KernelChange(None, kernel) for kernel in head.kernels if kernel.arch not in archs[0] and kernel.blocks]
    pairs = [
        each
        for each in pairs
        if (each.after or not head.is_partial) and (each.before or not base.is_partial or each.is_regression)
    ]
    by_vendor = _grouped(pairs, lambda pair: vendor_of(pair.kernel.arch))
    stages = {stage.name: stage for stage in base.stages}
    return Comparison(
        base=base,
        head=head,
        kernels={str(vendor): list(filter(_differs, each)) for vendor, each in by_vendor.items()},
        compared={str(vendor): len(each) for vendor, each in by_vendor.items()},
        one_sided_archs=sorted(archs[0] ^ archs[1]),
        tests=_tests(base, head),
        stages=[(stages[each.name], each) for each in head.stages if stages.get(each.name, each).status != each.status],
        times=times or speed.judge(speed.stored(base, head), min_effect or head.min_effect),
    )


def _grouped(items: Sequence[T], key: Callable[[T], Hashable]) -> dict[Hashable, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _pair_kernels(base: list[Kernel], head: list[Kernel], archs: set[str]) -> Iterator[KernelChange]:
    """Pair the configurations of two runs.

    A patch changes the very settings that would identify a configuration, so each gets its closest.
    """
    same_tritons = {kernel.triton for kernel in base} == {kernel.triton for kernel in head}

    def family(kernel: Kernel) -> Hashable:
        return kernel.arch, kernel.name, kernel.triton if same_tritons else None

    before, after = (_grouped([each for each in side if each.arch in archs], family) for side in (base, head))
    for key in {**after, **before}:
        waiting = _grouped(before.get(key, []), _identity)
        unmatched = []
        for kernel in after.get(key, []):
            if twins := waiting.get(_identity(kernel)):
                yield KernelChange(twins.pop(0), kernel)
            else:
                unmatched.append(kernel)
        yield from _closest([kernel for each in waiting.values() for kernel in each], unmatched)


def _identity(kernel: Kernel) -> Hashable:
    return kernel.launch, frozenset(kernel.settings.items())


def _closest(before: list[Kernel], after: list[Kernel]) -> Iterator[KernelChange]:
    def distance(old: int, new: int) -> tuple[bool, int]:
        return before[old].launch != after[new].launch, len(before[old].settings.items() ^ after[new].settings.items())

    olds, news = set(range(len(before))), set(range(len(after)))
    for old, new in sorted(((old, new) for old in olds for new in news), key=lambda pair: (distance(*pair), pair)):
        if old in olds and new in news:
            olds.remove(old)
            news.remove(new)
            yield KernelChange(before[old], after[new])
    yield from (KernelChange(None, after[new]) for new in sorted(news))
    yield from (KernelChange(before[old], None) for old in sorted(olds))


def _differs(change: KernelChange) -> bool:
    before, after = change.before, change.after
    if before is None or after is None:
        return True
    fields = ["status", "tolerated", "settings", *FIGURES]
    if before.triton == after.triton:  # another Triton nearly always gives other instructions, which is no news
        fields.append("code")
    return any(getattr(before, name) != getattr(after, name) for name in fields)


def _tests(base: Result, head: Result) -> list[CaseChange]:
    before, after = ({(case.suite, case.id): case for case in result.tests} for result in (base, head))
    changes = [CaseChange(before.get(key), after.get(key)) for key in {**after, **before}]
    changed = [
        c for c in changes if not c.before or not c.after or c.before.status != c.after.status or c.is_regression
    ]
    # What a partial run has left out is neither new nor gone.
    changed = [
        each
        for each in changed
        if (each.after or not head.is_partial) and (each.before or not base.is_partial or each.is_regression)
    ]
    return [change for change in changed if (before and after) or change.is_regression]
