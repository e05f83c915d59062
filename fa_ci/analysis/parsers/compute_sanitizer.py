"""The reports of NVIDIA's compute-sanitizer, as findings."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fa_ci.records import findings
from fa_ci.records.events import LaunchedOnGpu
from fa_ci.records.result import Finding

_REPORT = re.compile(
    r"^=+ (?:ERROR: |Error: |WARNING: |Warning: )?"
    r"((?:Invalid |Race reported|Barrier error|Uninitialized |Out-of-range|Misaligned|Illegal|Warp |Potential ).*)"
    r"((?:\n=+ {2,}.*)*)",
    re.MULTILINE,
)
_PLACE = re.compile(r"\bat (\w+?)\+0x[0-9a-f]+(?: in (\S+):(\d+))?")
_PLACE_BEFORE_12_3 = re.compile(r"\bat 0x[0-9a-f]+ in (?:(\S+):(\d+):)?(\w+)")
_BLOCK = re.compile(r"in block \((\d+),(\d+),(\d+)\)")
_ADDRESS = re.compile(r"(?:Address|Access to|Access at) (0x[0-9a-f]+)")
_NEAREST = re.compile(r"nearest allocation at (0x[0-9a-f]+)")
_VERBS = {"read": "reads", "write": "writes", "atomic": "updates"}


def parse(log: str, launches: Sequence[LaunchedOnGpu]) -> Iterator[Finding]:
    """Yield a finding for each line and launch. The tool itself reports every thread."""
    seen = set()
    for report in _REPORT.finditer(log):
        kernel, file, line = _place(report[0])
        launch = _launch(launches, kernel, report.start())
        if (id(launch), kernel, file, line, report[1]) in seen:
            continue
        seen.add((id(launch), kernel, file, line, report[1]))
        if launch and launch.file.rpartition("/")[2] == file.rpartition("/")[2]:
            file = launch.file
        finding = Finding(
            kind=findings.GPU_FAULT.name,
            severity=findings.GPU_FAULT.severity,
            kernel=kernel,
            source=f"{file}:{line}" if file else "",
            message=" ".join(f"compute-sanitizer reports: {' '.join(report[0].replace('=', '').split())}".split()[:60]),
            test=launch.test if launch else "",
        )
        if "Race reported" in report[1] or "hazard" in report[1]:
            doubt = "That may be harmless: racecheck does not know all the ways in which warps wait for each other."
            kind = findings.SHARED_MEMORY_RACE
            yield replace(finding, kind=kind.name, severity="warning", message=f"{finding.message} {doubt}")
        elif report[1].startswith("Invalid __global__") and "misaligned" not in report[2]:
            yield _out_of_bounds(finding, report[0], launch)
        else:
            yield finding


def _place(report: str) -> tuple[str, str, str]:
    if found := _PLACE.search(report):
        return found[1], found[2] or "", found[3] or ""
    if found := _PLACE_BEFORE_12_3.search(report):
        return found[3], found[1] or "", found[2] or ""
    return "a kernel that is not Triton's", "", ""


def _launch(launches: Sequence[LaunchedOnGpu], kernel: str, position: int) -> LaunchedOnGpu | None:
    """Return the kernel's last launch that started before the report was written."""
    return next((each for each in reversed(launches) if each.kernel == kernel and each.log_size <= position), None)


def _out_of_bounds(finding: Finding, report: str, launch: LaunchedOnGpu | None) -> Finding:
    finding = replace(finding, kind=findings.OUT_OF_BOUNDS.name)
    block, address, nearest = _BLOCK.search(report), _ADDRESS.search(report), _NEAREST.search(report)
    tensors = [each for each in launch.tensors if nearest and each.start == int(nearest[1], 16)] if launch else []
    if not (block and address and tensors):
        return finding
    verb = next((verb for word, verb in _VERBS.items() if f"__global__ {word}" in report), "reaches")
    element = tensors[0].stray_at(int(address[1], 16) - tensors[0].start)
    return replace(
        finding, argument=tensors[0].name, message=f"Program ({', '.join(block.groups())}) {verb} {element}."
    )
