"""Gives a launch's arguments the types that Triton's JIT would."""

from __future__ import annotations

from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction

from fa_ci.worker.emulation import host_memory
from fa_ci.worker.emulation.interpreter import handles
from fa_ci.worker.emulation.interpreter.allocations import ALLOCATIONS
from fa_ci.worker.emulation.interpreter.builder import BUILDER

_ANNOTATED = {
    "u1": tl.int1,
    **{f"i{bits}": getattr(tl, f"int{bits}") for bits in (1, 8, 16, 32, 64)},
    **{f"u{bits}": getattr(tl, f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{dtype.name: dtype for dtype in (tl.float16, tl.bfloat16, tl.float32, tl.float64)},
}


def convert(parameter: Any, value: Any) -> Any:
    if parameter.is_constexpr:
        return value
    if isinstance(value, (int, float)) and parameter.annotation_type in _ANNOTATED:
        return handles.scalar(value, _ANNOTATED[parameter.annotation_type])
    return _convert(parameter, value)


def _convert(parameter: Any, value: Any) -> Any:
    if value is None or isinstance(value, (tl.constexpr, tl.dtype, str, JITFunction)):
        return value
    if isinstance(value, bool):
        return handles.scalar(value, tl.int1)
    if isinstance(value, int):
        if value == 1 and not parameter.do_not_specialize:
            return 1  # the JIT compiles a kernel of its own for a 1, in which it is a constant
        return handles.scalar(value, _type_of_integer(value))
    if isinstance(value, float):
        return handles.scalar(value, tl.float32)
    if isinstance(value, tuple):
        items = [_convert(parameter, each) for each in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    return _convert_memory(parameter, value)


def _type_of_integer(value: int) -> Any:
    if -(2**31) <= value < 2**31:
        return tl.int32
    return tl.int64 if value < 2**63 else tl.uint64


def _convert_memory(parameter: Any, value: Any) -> Any:
    """Convert a tensor to a pointer, or a descriptor of one to the interpreter's."""
    if host_memory.is_out_of_reach(value):
        raise ValueError(f"Pointer argument {parameter.name} cannot be accessed from Triton (cpu tensor?)")
    converted = interpreter._implicit_cvt(value)
    if converted is value or isinstance(value, np.generic):
        raise TypeError(f"Unsupported type {type(value)} for the argument {parameter.name}")
    if isinstance(converted, tl.tensor):
        converted.type.to_ir(BUILDER)  # refuses an fp8 type that the target lacks
        ALLOCATIONS.mark(converted.handle, value, parameter.name)
    else:
        ALLOCATIONS.mark(converted.handle.base, value.base, parameter.name)
    return converted
