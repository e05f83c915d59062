"""Constants, casts and elementwise operations.

Triton's interpreter computes on the raw bits of bf16, rounds bf16 and fp8 wrongly, and lets numpy choose the
type of a result. Here each operation decodes its operands, computes, and rounds once to the result's type.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl

from fa_ci.worker.emulation import gaps
from fa_ci.worker.emulation.interpreter import floats
from fa_ci.worker.emulation.interpreter.floats import Array, Rounding
from fa_ci.worker.emulation.interpreter.handles import Handle, from_numbers, numbers_of, numpy_type

_COMPARISONS = frozenset({np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal})
_WRAPPING = frozenset({np.add, np.subtract})


def _constant(dtype: Any) -> Callable[[Any, int], Any]:
    """Make the builder's method for constants of an integer type. One that is too large wraps around."""

    def get(builder: Any, value: int) -> Any:
        return Handle(np.array([int(value) % (1 << 64)], np.uint64).astype(numpy_type(dtype)), dtype)

    return get


def _viewed_as(kind: str, numbers: Array) -> Array:
    """Read the same bits as signed (`i`) or unsigned (`u`) integers."""
    return numbers.view(f"{kind}{numbers.itemsize}")


def minimum(first: Array, second: Array) -> Array:
    """Ignore a NaN, and take -0 as less than 0, as a GPU does."""
    return np.where(first == second, np.where(np.signbit(first), first, second), np.fmin(first, second))


def maximum(first: Array, second: Array) -> Array:
    return -minimum(-first, -second)


def fused_multiply_add(x: Array, y: Array, z: Array) -> Array:
    wider = np.longdouble if x.dtype == np.float64 else np.float64
    return x.astype(wider) * y.astype(wider) + z.astype(wider)


def high_product(first: Array, second: Array) -> Array:
    """Return the upper half of the product's bits."""
    bits = 8 * first.itemsize
    wider = object if bits == 64 else f"{first.dtype.kind}8"
    return ((first.astype(wider) * second.astype(wider)) >> np.array(bits, wider)).astype(first.dtype)


class Arithmetic:
    get_int8, get_uint8 = _constant(tl.int8), _constant(tl.uint8)
    get_int16, get_uint16 = _constant(tl.int16), _constant(tl.uint16)
    get_int32, get_uint32 = _constant(tl.int32), _constant(tl.uint32)
    get_int64, get_uint64 = _constant(tl.int64), _constant(tl.uint64)

    def get_bf16(self, value: float) -> Any:
        return from_numbers(np.array([value], np.float32), tl.bfloat16)

    def get_all_ones_value(self, dtype: Any) -> Any:
        return from_numbers(np.array([-1]), dtype.scalar)

    def cast_impl(self, source: Any, to: Any) -> Any:
        numbers, dtype = numbers_of(source), to.scalar
        if dtype.is_int() and source.dtype.scalar.is_floating():
            return Handle(floats.to_integer(numbers, numpy_type(dtype)), dtype)
        return from_numbers(numbers, dtype)

    create_int_to_ptr = cast_impl

    def create_fp_to_fp(self, source: Any, to: Any, mode: Any) -> Any:
        if tl.float8e4b15 in (source.dtype.scalar, to.scalar):
            gaps.refuse("the type fp8e4b15")  # Triton converts it with inline assembly
        rounding: Rounding = "zero" if "RTZ" in str(mode) else "nearest"
        return from_numbers(numbers_of(source), to.scalar, rounding)

    def create_bitcast(self, source: Any, to: Any) -> Any:
        return Handle(source.data.view(numpy_type(to.scalar)), to.scalar)

    def unary_op(self, operand: Any, operation: Callable[..., Array]) -> Any:
        return from_numbers(operation(numbers_of(operand)), operand.dtype.scalar)

    def binary_op(self, left: Any, right: Any, operation: Callable[..., Array]) -> Any:
        first, second = numbers_of(left), numbers_of(right)
        if operation in _COMPARISONS:
            return Handle(operation(first, second), tl.int1)
        if operation in _WRAPPING and first.dtype == np.bool_:
            operation = np.logical_xor  # 1 + 1 is 0 in one bit
        return from_numbers(operation(first, second), left.dtype.scalar)

    def create_frem(self, left: Any, right: Any) -> Any:
        return self.binary_op(left, right, np.fmod)

    def create_minnumf(self, left: Any, right: Any) -> Any:
        return self.binary_op(left, right, minimum)

    def create_maxnumf(self, left: Any, right: Any) -> Any:
        return self.binary_op(left, right, maximum)

    def create_clampf(self, operand: Any, low: Any, high: Any, propagate_nan: Any) -> Any:
        if "ALL" in str(propagate_nan):
            return self.binary_op(self.binary_op(operand, low, np.maximum), high, np.minimum)
        return self.create_minnumf(self.create_maxnumf(operand, low), high)

    def create_fma(self, x: Any, y: Any, z: Any) -> Any:
        return from_numbers(fused_multiply_add(numbers_of(x), numbers_of(y), numbers_of(z)), z.dtype.scalar)

    def create_rsqrt(self, operand: Any) -> Any:
        return self.unary_op(operand, lambda numbers: 1 / np.sqrt(numbers))

    def create_ashr(self, left: Any, right: Any) -> Any:
        return from_numbers(_viewed_as("i", left.data) >> _viewed_as("i", right.data), left.dtype.scalar)

    def create_lshr(self, left: Any, right: Any) -> Any:
        return from_numbers(_viewed_as("u", left.data) >> _viewed_as("u", right.data), left.dtype.scalar)

    def create_umulhi(self, left: Any, right: Any) -> Any:
        return from_numbers(high_product(_viewed_as("u", left.data), _viewed_as("u", right.data)), left.dtype.scalar)

    def create_histogram(self, values: Any, bins: int, mask: Any = None) -> Any:
        counted = (values.data >= 0) & (values.data < int(bins))
        if mask is not None:
            counted &= mask.data
        return from_numbers(np.bincount(values.data[counted].astype(np.int64), minlength=int(bins)), tl.int32)
