"""Matrix products, in the precision that the target's matrix units have."""

from __future__ import annotations

from typing import Any

import numpy as np

from fa_ci.records.targets import Target
from fa_ci.worker.emulation import gaps
from fa_ci.worker.emulation.interpreter import floats
from fa_ci.worker.emulation.interpreter.floats import Array
from fa_ci.worker.emulation.interpreter.handles import from_numbers, numbers_of

_STEP = 16  # the products that one instruction adds to an fp16 accumulator before it rounds
_FP4_SIZES = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
_FP4 = np.array(_FP4_SIZES + [-size for size in _FP4_SIZES], np.float32)


class Dots:
    target: Target | None

    def create_dot(self, left: Any, right: Any, accumulator: Any, precision: Any, imprecise_sums: int) -> Any:
        a, b, total = numbers_of(left), numbers_of(right), accumulator.data
        if left.dtype.scalar.is_int():
            product = np.matmul(a, b, dtype=np.float64).astype(np.int64)  # exact, and far quicker than in integers
        elif left.dtype.scalar.is_fp32():
            product = self._fp32_product(a, b, str(precision).rpartition(".")[2].lower())
        elif total.dtype == np.float16:
            for at in range(0, a.shape[-1], _STEP):
                part = np.matmul(a[..., at : at + _STEP], b[..., at : at + _STEP, :], dtype=np.float32)
                total = (total + part).astype(np.float16)
            return from_numbers(total, accumulator.dtype.scalar)
        else:
            product = np.matmul(a, b, dtype=total.dtype)
        return from_numbers(product + total, accumulator.dtype.scalar)

    def _fp32_product(self, a: Array, b: Array, precision: str) -> Array:
        has_tf32 = self.target is not None and self.target.arch != "sm_75"
        if precision == "tf32" and has_tf32:
            return floats.to_tf32(a) @ floats.to_tf32(b)
        if precision == "bf16x3":
            (a_high, a_low), (b_high, b_low) = _split_into_bf16(a), _split_into_bf16(b)
            return np.nan_to_num(a_high @ b_low + a_low @ b_high, nan=0) + a_high @ b_high
        return np.matmul(a, b)  # tf32x3 and bf16x6 come within a few roundings of this

    def create_dot_scaled(self, *arguments: Any) -> Any:
        if len(arguments) != 10:
            gaps.refuse("tl.dot_scaled before Triton 3.4")
        left, left_scale, left_format, right, right_scale, right_format, _, left_k_pack, right_k_pack, total = arguments
        a = _unpack(left, left_format, axis=-1 if left_k_pack else -2)
        b = _unpack(right, right_format, axis=-2 if right_k_pack else -1)
        a = _scaled(a, left_scale)
        b = _scaled(b.swapaxes(-1, -2), right_scale).swapaxes(-1, -2)
        return from_numbers(a @ b + total.data, total.dtype.scalar)


def _split_into_bf16(numbers: Array) -> tuple[Array, Array]:
    high = floats.decode(floats.encode(numbers, "bf16"), "bf16")
    return high, floats.decode(floats.encode(numbers - high, "bf16"), "bf16")


def _unpack(operand: Any, element_format: Any, axis: int) -> Array:
    """Decode an operand of `dot_scaled`. A byte holds two fp4 values, the first in its low half."""
    if "E2M1" not in str(element_format):
        return numbers_of(operand).astype(np.float32)
    packed = np.moveaxis(operand.data, axis, -1)
    pairs = np.stack([_FP4[packed & 15], _FP4[packed >> 4]], axis=-1)
    return np.moveaxis(pairs.reshape(*packed.shape[:-1], -1), -1, axis)


def _scaled(numbers: Array, scale: Any) -> Array:
    """Apply one scale to each group of a row. An integer scale is an exponent, and 255 means NaN."""
    if scale is None:
        return numbers
    factors = numbers_of(scale)
    if scale.dtype.scalar.is_int():
        exponents = factors.view(np.uint8).astype(np.int32)
        factors = np.where(exponents == 255, np.nan, np.exp2(exponents - 127.0)).astype(np.float32)
    return numbers * np.repeat(factors, numbers.shape[-1] // factors.shape[-1], axis=-1)
