"""How far a run got with each kernel, and what that means for the kernels that were changed."""

import re
from collections.abc import Iterable, Sequence
from copy import deepcopy

from fa_ci.records.result import Coverage, Result
from fa_ci.records.selection import is_one_file

_VENDORS = {
    "rocm": {"rocm", "amd", "hip", "cdna", "rdna"},
    "cuda": {"cuda", "nvidia", "hopper", "blackwell", "ampere", "sm90", "sm100"},
    "others": {"ascend", "npu", "xpu", "intel", "tpu", "mlu", "musa", "metax", "hpu", "gaudi", "mps"},
}


def is_of_another_vendor(source: str, vendor: str | None) -> bool:
    """Go by the names of its folders and its file."""
    words = set(re.split(r"[^a-z0-9]+", source.rpartition(":")[0].lower()))
    named = {name for name, own in _VENDORS.items() if own & words}
    return bool(named) and vendor not in named and (vendor is not None or named == {"others"})


def are_one_kernel(first: Coverage, second: Coverage) -> bool:
    files = (each.source.rpartition(":")[0] for each in (first, second))
    return first.kernel == second.kernel and is_one_file(*files)


def joined(parts: Iterable[Coverage]) -> list[Coverage]:
    by_name: dict[str, list[Coverage]] = {}
    for part in parts:
        add(by_name, part)
    return [each for namesakes in by_name.values() for each in namesakes]


def add(by_name: dict[str, list[Coverage]], part: Coverage) -> Coverage:
    """Return the kernel's entry, which now holds the part too."""
    namesakes = by_name.setdefault(part.kernel, [])
    whole = next((each for each in namesakes if are_one_kernel(each, part)), None)
    if whole is None:
        namesakes.append(deepcopy(part))
        return namesakes[-1]
    for name in ("compiled", "ran", "changed", "was_cut_off", "is_foreign"):
        setattr(whole, name, getattr(whole, name) or getattr(part, name))
    if whole.configurations and part.configurations:
        whole.unchecked = [each for each in whole.unchecked if each in part.unchecked]
    else:
        whole.unchecked = whole.unchecked or part.unchecked
    whole.configurations = max(whole.configurations, part.configurations)
    whole.checked = sorted({*whole.checked, *part.checked})
    whole.tests += part.tests
    whole.stopped_tests += part.stopped_tests
    whole.changed_lines = whole.changed_lines or part.changed_lines
    for function, lines in part.unrun_lines.items():
        whole.unrun_lines[function] = sorted(set(whole.unrun_lines.get(function, lines)).intersection(lines))
    return whole


def unchecked_changes(result: Result) -> list[Coverage]:
    """Return the changed kernels that no test has checked. One shard cannot say."""
    return [] if result.shard else [each for each in result.coverage if each.changed and not each.tests]


def cut_off_changes(result: Result) -> list[Coverage]:
    """Return those of them that a test might have checked, had it not been left out."""
    return [each for each in unchecked_changes(result) if each.was_cut_off and not each.is_foreign]


def unchecked_by_all(results: Sequence[Result]) -> list[Coverage]:
    by_package: dict[str, list[Coverage]] = {}
    for result in results:
        by_package.setdefault(result.package, []).extend(result.coverage)
    return [each for parts in by_package.values() for each in joined(parts) if each.changed and not each.tests]


def unrun_changed_lines(result: Result) -> list[str]:
    """Name the changed lines that no test has run, of the kernels that some test has."""
    checked = [] if result.shard else [each for each in result.coverage if each.changed and each.tests]
    missed: dict[tuple[str, int], bool] = {}
    for kernel in checked:
        for key, lines in kernel.changed_lines.items():
            function, _, file = key.partition(" at ")
            entered = [each for other, each in kernel.unrun_lines.items() if other.startswith(f"{function} at ")]
            for line in lines if kernel.unrun_lines else ():  # a GPU does not say which lines it has run
                missed[file, line] = missed.get((file, line), True) and all(line in each for each in entered)
    return [f"{file}:{line}" for (file, line), is_missed in missed.items() if is_missed]
