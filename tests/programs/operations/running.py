"""Runs one operation as a kernel, on whatever torch takes for the GPU."""

import importlib.util
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import triton
from operands import SIZE, TYPES, operand

KERNEL = """
import parts
import triton
import triton.language as tl
from triton.language.extra import libdevice

@triton.jit
def kernel(X, Y, Z, S, OUT, TYPE, n, minus, one, big, tenth, yes, SCALE: tl.constexpr):
    i = tl.arange(0, 256)
    x = tl.load(X + i){}
    y = tl.load(Y + i){}
    z = tl.load(Z + i){}
{}
    parts.keep(OUT, TYPE, r)
"""
REFUSED = "refused"  # Triton raises an error
CRASHED = "crashed"  # it takes the process down
_FLOATS = {52: "float64", 23: "float32", 10: "float16", 7: "bfloat16", 3: "float8e4nv", 2: "float8e5"}


@dataclass(frozen=True)
class Answer:
    type: str  # or REFUSED or CRASHED
    data: bytes
    error: str = ""

    def as_json(self):
        return {"type": self.type, "data": self.data.hex(), "error": self.error}

    @classmethod
    def from_json(cls, fields):
        return cls(fields["type"], bytes.fromhex(fields["data"]), fields.get("error", ""))

    @property
    def values(self):
        if "float" not in self.type:
            return np.frombuffer(self.data, "uint8" if self.type == "int1" else self.type)
        return torch.frombuffer(bytearray(self.data), dtype=TYPES[self.type]).double().numpy()


def attempt(operation):
    try:
        return run(operation)
    except Exception as error:
        torch.cuda.synchronize()  # a fault on the GPU is no refusal, and raises again here
        last_line = str(error).strip().rpartition("\n")[2]
        return Answer(REFUSED, b"", f"{type(error).__name__}: {last_line[:120]}")


def operands_of(operation):
    return [operand(description, position) for position, description in enumerate(_descriptions(operation))]


def _descriptions(operation):
    """Describe x, y and z. The last description that is given stands for the rest."""
    return [*operation.operands, *operation.operands[-1:] * 2][:3]


def run(operation):
    tensors = [each.to("cuda") for each in operands_of(operation)]
    scratch, out = (torch.zeros(8 * SIZE, dtype=torch.uint8, device="cuda") for _ in range(2))
    found_type = torch.zeros(3, dtype=torch.int32, device="cuda")
    if hasattr(triton, "set_allocator"):
        triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    with tempfile.TemporaryDirectory() as folder:
        kernel = _define(Path(folder, "operation.py"), operation.source, _descriptions(operation))
        kernel[(1,)](*tensors, scratch, out, found_type, 7, -7, 1, 2**40, 0.1, True, 0.3)
    kind, bits, mantissa = found_type.tolist()
    name = _FLOATS[mantissa] if kind == 0 else f"uint{bits}" if kind == 2 and bits > 1 else f"int{bits}"
    return Answer(name, out.cpu().numpy().tobytes()[: SIZE * max(bits // 8, 1)])


def _define(path, source, descriptions):
    names = [description.partition(":")[0] for description in descriptions]
    unsigned = [f".to(tl.{name}, bitcast=True)" if name.startswith("uint") else "" for name in names]
    path.write_text(KERNEL.format(*unsigned, textwrap.indent(source, "    ")))
    spec = importlib.util.spec_from_file_location("operation", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.kernel
