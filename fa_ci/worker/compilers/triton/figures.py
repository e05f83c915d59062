"""What the compiler says about a kernel: its memory, registers and spills, and whether it fits."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

from fa_ci.records.targets import Target
from fa_ci.worker.compilers import cuobjdump

MAX_THREADS = 1024


@dataclass(frozen=True)
class Figures:
    shared_bytes: int
    tensor_memory_columns: int | None
    registers: int | None
    spills: int | None
    code: str


def excess(kernel: Any, target: Target) -> str | None:
    """Return what does not fit, by the three tests that Triton makes before a launch."""
    metadata = kernel.metadata
    needs = (
        ("bytes of shared memory", metadata.shared, target.shared_bytes),
        ("columns of tensor memory", getattr(metadata, "tmem_size", None) or 0, target.tensor_memory_columns),
        ("threads", metadata.num_warps * target.warp_size, MAX_THREADS),
    )
    return next((f"needs {used:,} of {limit:,} {what}" for what, used, limit in needs if used > limit), None)


def read(kernel: Any, target: Target) -> Figures:
    if target.vendor == "rocm":
        assembly = kernel.asm["amdgcn"]
        registers, spills = (_number(rf"\.{name}:\s+(\d+)", assembly) for name in ("vgpr_count", "vgpr_spill_count"))
    else:
        assembly = kernel.asm["ptx"]
        usages = cuobjdump.of_cubin(kernel.asm["cubin"], target.arch)
        registers, spills = (usages[0].registers, usages[0].spills) if usages else (None, None)
    columns = getattr(kernel.metadata, "tmem_size", None) or 0 if target.tensor_memory_columns else None
    return Figures(kernel.metadata.shared, columns, registers, spills, _digest(assembly))


def _number(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text)
    return int(found[1]) if found else None


def _digest(assembly: str) -> str:
    """Digest the instructions, and leave out where in which file their source was."""
    body = re.split(r"^\s*\.(?:section\s+\.debug|amdgpu_metadata)", assembly, maxsplit=1, flags=re.MULTILINE)[0]
    lines = (re.sub(r"\s*(//|(?<=\s);|^;).*", "", line).strip() for line in body.splitlines())
    kept = [line for line in lines if line and not re.match(r"\.(loc|file|cfi_\w+)\b|\S*(tmp|func_)\w+:", line)]
    return hashlib.sha256("\n".join(kept).encode()).hexdigest()[:12]
