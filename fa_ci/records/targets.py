"""A GPU architecture, and what the worker is to pretend about it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from fa_ci.records.variables import EMULATED_VARIABLE, EMULATION_VARIABLE, GPU_VARIABLE, value_of

# execute: kernels run on the CPU. compile: they are compiled and not run.
# time: a benchmark on the CPU, which must stop rather than time an emulated kernel.
Mode = Literal["execute", "compile", "time"]
Ability = Literal["tf32", "bf16", "fp8", "tma"]
InstructionSet = Literal["cdna2", "cdna3", "cdna4", "rdna3", "rdna4"]  # those whose compiled code can run on the CPU
# What becomes of the code that Triton generates. sampled: the sanitizer runs a part of some launches from it.
# executed: beside that, every launch gets its values from it.
CompiledCode = Literal["unused", "sampled", "executed"]
MOST_THREADS = 1024  # of a block, on every GPU


@dataclass(frozen=True)
class Target:
    arch: str
    shared_bytes: int
    warp_size: int
    first_triton: str
    device_name: str
    processors: int
    tensor_memory_columns: int = 0
    last_triton: str | None = None
    memory_gib: int = 64
    lacks: Sequence[Ability] = ()
    fp8_type: str = "float8_e4m3fn"
    is_integrated: bool = False
    features: str = ""
    l2_mib: int = 8
    threads_per_processor: int = 2048
    clock_mhz: int = 2000
    memory_clock_mhz: int = 2000
    memory_bus_bits: int = 4096
    instruction_set: InstructionSet | None = None

    @classmethod
    def in_use(cls) -> Target | None:
        """In the worker, return the GPU that is emulated, or the real one if fa-ci knows its architecture."""
        if emulation := Emulation.current():
            return emulation.target
        return _target(json.loads(text)) if (text := value_of(GPU_VARIABLE)) else None

    @property
    def vendor(self) -> str:
        return vendor_of(self.arch)

    @property
    def capability(self) -> tuple[int, int]:
        """Return what `torch.cuda.get_device_capability` says: sm_90 is (9, 0), gfx942 is (9, 4)."""
        if self.vendor == "cuda":
            return int(self.arch[3:-1]), int(self.arch[-1])
        return int(self.arch[3:-2]), int(self.arch[-2], 16)


def _target(fields: dict[str, Any]) -> Target:
    return Target(lacks=tuple(fields.pop("lacks")), **fields)


def vendor_of(arch: str) -> str:
    return "rocm" if arch.startswith("gfx") else "cuda"


@dataclass(frozen=True)
class Emulation:
    """With no target, nothing is pretended: the CPU is the device."""

    mode: Mode
    target: Target | None
    vendor_version: str | None = None  # of the platform's ROCm or CUDA
    sanitize: bool = False
    tier: str = "quick"
    compilers: int = 1  # how many may run at once
    fills_a_gpus_cache: bool = False  # a real GPU is going to load what is compiled
    compiled_code: CompiledCode = "unused"
    reports_misfits: bool = True  # the launches that do not compile or fit. Else a compile stage does

    def for_the_probe(self) -> Emulation:
        """Its known-answer test needs no sanitizer, and by itself runs compiled code too, where that is in use."""
        use: CompiledCode = "unused" if self.compiled_code == "unused" else "sampled"
        return Emulation(self.mode, self.target, self.vendor_version, compiled_code=use)

    def variables(self) -> dict[str, str]:
        variables = {EMULATION_VARIABLE: json.dumps(asdict(self)), "CUDA_VISIBLE_DEVICES": ""}
        variables[EMULATED_VARIABLE] = "0" if self.mode == "compile" else "1"
        variables["THP_MEM_ALLOC_ENABLE"] = "1"  # with small pages, a third of torch's time goes to page faults
        # By Triton's own variable, packages know that a kernel may be given the CPU's tensors. A GPU would not have it.
        return variables | {"TRITON_INTERPRET": "0" if self.target else "1"}

    @classmethod
    def current(cls) -> Emulation | None:
        text = value_of(EMULATION_VARIABLE)
        if not text:
            return None
        fields = json.loads(text)
        return cls(**fields | {"target": fields["target"] and _target(fields["target"])})
