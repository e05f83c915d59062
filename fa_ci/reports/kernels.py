"""Compiled kernels in words and table cells."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from fa_ci.records.result import Kernel
from fa_ci.reports import phrases, wording

_ALWAYS_SHOWN = re.compile(r"^num_(warps|stages)$|block|tile", re.IGNORECASE)


def settings(values: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def fix(kernel: Kernel) -> str:
    """Return the settings that fit, in the form in which the user can pass them."""
    if not kernel.fix_by:
        return settings(kernel.fix)
    return f"{kernel.fix_by}={json.dumps({name: int(value) for name, value in kernel.fix.items()})}"


def compiler(kernel: Kernel) -> str:
    if kernel.is_prebuilt:
        return kernel.compiler
    return "CuTe DSL" if kernel.compiler == "cute" else f"Triton {kernel.triton}"


def headline(kernel: Kernel) -> str:
    verb = "does not compile: " if kernel.status == "error" else ""
    if kernel.is_prebuilt:
        return f"the extension {kernel.name} cannot run on {kernel.arch}: it {wording.first_line(kernel.message)}"
    return f"{kernel.name} on {kernel.arch} with {compiler(kernel)} {verb}{wording.first_line(kernel.message, 200)}"


def details(kernel: Kernel) -> str:
    if kernel.is_prebuilt:
        return "\n".join([f"at {kernel.source}", *kernel.message.splitlines()[1:]])
    lines = [f"at {kernel.source}, launched on {kernel.launch or 'no tensor'}", settings(kernel.settings)]
    if kernel.fix:
        verb = "Compiles and fits" if kernel.status == "error" else "Fits"
        lines.append(f"{verb} with {fix(kernel)}: {kernel.fix_shared_bytes:,} bytes.")
    elif kernel.status == "overflows" and kernel.compiler != "cute":
        lines.append("No setting with fewer stages or smaller tiles was found to fit.")
    return "\n".join([*lines, *kernel.message.splitlines()[1:]])


def summary(kernels: Sequence[Kernel]) -> str:
    parts = []
    if compiled := [kernel for kernel in kernels if not kernel.is_prebuilt]:
        parts.append(_summary_of_compiled(compiled))
    if archs := dict.fromkeys(kernel.arch for kernel in kernels if kernel.is_prebuilt and kernel.status == "fits"):
        parts.append(f"the extensions hold code for {', '.join(archs)}")
    return "; ".join(parts) or "no extension holds code that can run"


def _summary_of_compiled(kernels: Sequence[Kernel]) -> str:
    fitting = sum(kernel.status == "fits" for kernel in kernels)
    archs = ", ".join(dict.fromkeys(kernel.arch for kernel in kernels))
    text = f"{phrases.plural(fitting, 'configuration')} {'fits' if fitting == 1 else 'fit'} on {archs}"
    if skipped := sum(kernel.tolerated and not kernel.retried for kernel in kernels):
        text += f"; warning: {skipped} more do not, and an autotuner skips them"
    if retried := sum(kernel.retried for kernel in kernels):
        text += f"; warning: {retried} more do not, and Inductor retries them with one stage"
    return text


def worst(kernels: Sequence[Kernel]) -> Kernel:
    """Return the configuration that is nearest to failing, or furthest past it."""
    return max(kernels, key=lambda each: (each.blocks, each.status != "fits", each.shared_bytes or 0, each.spills or 0))


def status(kernel: Kernel) -> str:
    if kernel.status == "fits" and (kernel.is_prebuilt or kernel.shared_bytes is None):
        return "has code"
    if kernel.known:
        return f"{kernel.status} (known)"
    return f"{kernel.status} (warning)" if kernel.tolerated else kernel.status


def number(value: int | None) -> str:
    return "-" if value is None else f"{value:,}"


def by_target(kernels: Sequence[Kernel]) -> dict[tuple[str, str], list[Kernel]]:
    groups = defaultdict(list)
    for kernel in kernels:
        groups[kernel.arch, compiler(kernel)].append(kernel)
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
        spare = None if kernel.shared_bytes is None or kernel.is_prebuilt else kernel.limit_bytes - kernel.shared_bytes
        figures = [kernel.shared_bytes, spare]
        if has_tensor_memory:
            figures.append(kernel.tensor_memory_columns)
        verdict = status(kernel)
        if kernel.fix:
            verdict += f"; fits with {fix(kernel)}"
        cells = map(number, [*figures, kernel.registers, kernel.spills])
        described = wording.first_line(kernel.launch, 80) if kernel.is_prebuilt else settings(shown)
        table.append([kernel.name, kernel.source, described, *cells, verdict])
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
