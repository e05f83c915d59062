"""Compiled kernels in words and table cells."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from fa_ci.records.result import Kernel
from fa_ci.reports import wording

_ALWAYS_SHOWN = re.compile(r"^num_(warps|stages)$|block|tile", re.IGNORECASE)


def settings(values: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def headline(kernel: Kernel) -> str:
    verb = "does not compile: " if kernel.status == "error" else ""
    return f"{kernel.name} on {kernel.arch} with Triton {kernel.triton} {verb}{wording.first_line(kernel.message, 200)}"


def details(kernel: Kernel) -> str:
    lines = [f"at {kernel.source}, launched on {kernel.launch or 'no tensor'}", settings(kernel.settings)]
    if kernel.fix:
        lines.append(f"Fits with {settings(kernel.fix)}: {kernel.fix_shared_bytes:,} bytes.")
    elif kernel.status == "overflows":
        lines.append("No setting with fewer stages or smaller tiles was found to fit.")
    return "\n".join([*lines, *kernel.message.splitlines()[1:]])


def summary(kernels: Sequence[Kernel]) -> str:
    fitting = sum(kernel.status == "fits" for kernel in kernels)
    archs = ", ".join(dict.fromkeys(kernel.arch for kernel in kernels))
    text = f"{wording.plural(fitting, 'configuration')} {'fits' if fitting == 1 else 'fit'} on {archs}"
    if skipped := sum(kernel.tolerated for kernel in kernels):
        text += f"; warning: {skipped} more do not, and an autotuner skips them"
    return text


def worst(kernels: Sequence[Kernel]) -> Kernel:
    """Return the configuration that is nearest to failing, or furthest past it."""
    return max(kernels, key=lambda each: (each.blocks, each.status != "fits", each.shared_bytes or 0, each.spills or 0))


def status(kernel: Kernel) -> str:
    if kernel.known:
        return f"{kernel.status} (known)"
    return f"{kernel.status} (warning)" if kernel.tolerated else kernel.status


def number(value: int | None) -> str:
    return "-" if value is None else f"{value:,}"


def by_target(kernels: Sequence[Kernel]) -> dict[tuple[str, str], list[Kernel]]:
    groups = defaultdict(list)
    for kernel in kernels:
        groups[kernel.arch, kernel.triton].append(kernel)
    return groups


def rows(kernels: Sequence[Kernel]) -> tuple[list[str], list[list[str]]]:
    """Return the columns and rows for one target. Of the settings, the tiles and those that differ are shown."""
    values = defaultdict(set)
    for kernel in kernels:
        for name, value in kernel.settings.items():
            values[kernel.name, name].add(value)
    has_tensor_memory = any(kernel.tensor_memory_limit for kernel in kernels)
    table = []
    for kernel in kernels:
        shown = {k: v for k, v in kernel.settings.items() if _ALWAYS_SHOWN.search(k) or len(values[kernel.name, k]) > 1}
        spare = None if kernel.shared_bytes is None else kernel.limit_bytes - kernel.shared_bytes
        figures = [kernel.shared_bytes, spare]
        if has_tensor_memory:
            figures.append(kernel.tensor_memory_columns)
        verdict = status(kernel)
        if kernel.fix:
            verdict += f"; fits with {settings(kernel.fix)}"
        cells = map(number, [*figures, kernel.registers, kernel.spills])
        table.append([kernel.name, kernel.source, settings(shown), *cells, verdict])
    memory = ["shared", "spare", "tmem"] if has_tensor_memory else ["shared", "spare"]
    return ["kernel", "source", "settings", *memory, "regs", "spills", "status"], table


def worst_rows(kernels: Sequence[Kernel]) -> tuple[list[str], list[list[str]]]:
    """Return the columns and rows for one target, with one row for each kernel."""
    by_kernel = defaultdict(list)
    for kernel in kernels:
        by_kernel[kernel.name, kernel.source].append(kernel)
    columns, table = rows([worst(group) for group in by_kernel.values()])
    for row, group in zip(table, by_kernel.values(), strict=True):
        row.insert(2, f"{sum(kernel.status == 'fits' for kernel in group)} of {len(group)}")
    return [*columns[:2], "fit", "worst configuration", *columns[3:]], table
