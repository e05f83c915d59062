"""The interpreter's values: a numpy array and its Triton type."""

from __future__ import annotations

from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter

from fa_ci.worker.emulation.interpreter import floats
from fa_ci.worker.emulation.interpreter.floats import Array, Rounding

Handle = interpreter.TensorHandle

_NUMPY_TYPES: dict[str, Any] = {
    "int1": np.bool_,
    "bf16": np.uint16,
    "fp8e4b15": np.uint8,
    **dict.fromkeys(floats.FP8, np.uint8),
    **floats.NATIVE,
    **{f"{kind}{bits}": getattr(np, f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}


def numpy_type(dtype: Any) -> Any:
    """Return the type that stores values of a Triton type."""
    return np.uint64 if dtype.is_ptr() else _NUMPY_TYPES[dtype.name]


def numbers_of(handle: Any) -> Array:
    return floats.decode(handle.data, handle.dtype.scalar.name)


def from_numbers(numbers: Array, dtype: Any, rounding: Rounding = "nearest") -> Any:
    """Round floats to `dtype`, and let integers wrap around."""
    if dtype.name in floats.STORED_AS_BITS or rounding != "nearest":
        return Handle(floats.encode(numbers, dtype.name, rounding), dtype)
    return Handle(numbers.astype(numpy_type(dtype), copy=False), dtype)


def tensor(stored: Array, dtype: Any) -> Any:
    """Make a `tl.tensor`. The interpreter keeps a scalar as an array of one."""
    if stored.ndim == 0:
        return tl.tensor(Handle(stored.reshape(1), dtype), dtype)
    return tl.tensor(Handle(stored, dtype), tl.block_type(dtype, list(stored.shape)))


def scalar(value: float, dtype: Any) -> Any:
    return tl.tensor(from_numbers(np.array([value]), dtype), dtype)


def stored_in(value: Any) -> Array:
    """Return the array of a `tl.tensor`, in the shape of its type."""
    return value.handle.data.reshape([int(size) for size in value.shape])
