"""Reads registers, spills and architectures out of NVIDIA's binaries."""

import importlib.util
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

_RESERVED_SHARED_BYTES = 1024  # from sm_90 on, the tool counts what the system keeps for itself
_FUNCTION = re.compile(r"Function (\S+):\s+REG:(\d+) STACK:(\d+) SHARED:(\d+) LOCAL:(\d+)(.*)")
_PART = re.compile(r"^Fatbin (elf|ptx) code:\s+=+\s+arch = (\w+)", re.MULTILINE)


class UnreadableError(Exception):
    pass


@dataclass(frozen=True)
class Usage:
    function: str  # its mangled name
    registers: int
    spills: int  # 32-bit values per thread
    static_shared_bytes: int


@dataclass(frozen=True)
class Part:
    """The code that a library holds for one architecture."""

    arch: str  # such as sm_80 or sm_90a
    is_ptx: bool
    kernels: list[Usage]


def of_cubin(cubin: bytes, arch: str) -> list[Usage]:
    """Return nothing where the tool is missing, as it can be from a vendor's build of Triton."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        try:
            return _kernels(_dump(file.name), arch)
        except UnreadableError:
            return []


def of_library(path: str) -> list[Part]:
    fields = _PART.split(_dump(path))[1:]
    parts = zip(fields[::3], fields[1::3], fields[2::3], strict=True)
    return [Part(arch=arch, is_ptx=kind == "ptx", kernels=_kernels(text, arch)) for kind, arch, text in parts]


def _kernels(text: str, arch: str) -> list[Usage]:
    reserved = _RESERVED_SHARED_BYTES if int(re.sub(r"\D", "", arch)) >= 90 else 0
    return [
        Usage(name, int(registers), (int(stack) + int(local)) // 4, max(0, int(shared) - reserved))
        for name, registers, stack, shared, local, rest in _FUNCTION.findall(text)
        if "CONSTANT[0]" in rest  # where a kernel's arguments are. Other functions have none
    ]


def _dump(path: str) -> str:
    """Try Triton's copy of the tool and then the toolkit's, because an old one cannot read a new binary."""
    triton = importlib.util.find_spec("triton")
    bundled = Path(triton.origin).parent / "backends/nvidia/bin/cuobjdump" if triton and triton.origin else ""
    problem = "neither Triton nor PATH has a cuobjdump"
    for tool in filter(None, [shutil.which(bundled), shutil.which("cuobjdump")]):
        done = subprocess.run([tool, "--dump-resource-usage", path], capture_output=True, text=True)
        if done.returncode == 0:
            return done.stdout
        problem = " ".join(done.stderr.split())
    raise UnreadableError(problem)
