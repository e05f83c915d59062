"""The floating-point formats that numpy lacks. They are stored as unsigned integers of their width."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

Array = Any
Rounding = Literal["nearest", "zero", "down", "up"]


@dataclass(frozen=True)
class Fp8:
    mantissa_bits: int
    bias: int
    largest: int  # the code of the largest finite value
    nan: int
    infinity: int | None = None

    @property
    def has_one_zero(self) -> bool:
        """Say whether the code of -0 stands for NaN, as it does in AMD's formats."""
        return self.nan == 0x80

    @cached_property
    def values(self) -> Array:
        """Give the value of each of the 256 codes."""
        exponent, mantissa = np.divmod(np.arange(128), 1 << self.mantissa_bits)
        significand = mantissa / (1 << self.mantissa_bits) + np.minimum(exponent, 1)
        positive = np.ldexp(significand, np.maximum(exponent, 1) - self.bias)
        positive[self.largest + 1 :] = np.nan
        if self.infinity:
            positive[self.infinity] = np.inf
        values = np.concatenate([positive, -positive]).astype(np.float32)
        if self.has_one_zero:
            values[self.nan] = np.nan
        return values

    def encode(self, numbers: Array, rounding: Rounding) -> Array:
        """Round as a GPU does: whatever is too large becomes the largest finite value."""
        steps = self.values[: self.largest + 1].astype(np.float64)
        size = np.fmin(np.abs(numbers.astype(np.float64)), steps[-1])
        codes = np.searchsorted(steps, size, side="right") - 1
        if rounding == "nearest":
            above = np.minimum(codes + 1, self.largest)
            middle = (steps[codes] + steps[above]) / 2
            codes = np.where((size > middle) | ((size == middle) & (codes % 2 == 1)), above, codes)
        elif self.infinity:
            codes = np.where(np.isinf(numbers), self.infinity, codes)
        is_negative = np.signbit(numbers)
        if self.has_one_zero:
            is_negative = is_negative & (codes != 0)
        codes = np.where(is_negative, codes | 0x80, codes)
        return np.where(np.isnan(numbers), self.nan, codes).astype(np.uint8)


# By Triton's names.
FP8 = {
    "fp8e4nv": Fp8(mantissa_bits=3, bias=7, largest=0x7E, nan=0x7F),
    "fp8e5": Fp8(mantissa_bits=2, bias=15, largest=0x7B, nan=0x7F, infinity=0x7C),
    "fp8e4b8": Fp8(mantissa_bits=3, bias=8, largest=0x7F, nan=0x80),
    "fp8e5b16": Fp8(mantissa_bits=2, bias=16, largest=0x7F, nan=0x80),
}
NATIVE = {"fp16": np.float16, "fp32": np.float32, "fp64": np.float64}
STORED_AS_BITS = frozenset({"bf16", *FP8})


def decode(stored: Array, name: str) -> Array:
    """Return numbers that numpy can compute with."""
    if name == "bf16":
        return (stored.astype(np.uint32) << np.uint32(16)).view(np.float32)
    if name in FP8:
        return FP8[name].values[stored]
    return stored


def encode(numbers: Array, name: str, rounding: Rounding = "nearest") -> Array:
    """Round `numbers` to the format that Triton calls `name`."""
    if name in FP8:
        return FP8[name].encode(numbers, rounding)
    if name == "bf16":
        return _to_bf16(numbers, rounding)
    return _to_native(numbers, NATIVE[name], rounding)


def _to_native(numbers: Array, dtype: Any, rounding: Rounding) -> Array:
    nearest = numbers.astype(dtype, copy=False)
    if rounding == "nearest":
        return nearest
    # On x86-64 a long double holds every 64-bit integer, so these comparisons are exact.
    exact, rounded = numbers.astype(np.longdouble), nearest.astype(np.longdouble)
    if rounding == "zero":
        went_wrong, towards = np.abs(rounded) > np.abs(exact), dtype(0)
    elif rounding == "down":
        went_wrong, towards = rounded > exact, dtype(-np.inf)
    else:
        went_wrong, towards = rounded < exact, dtype(np.inf)
    return np.where(went_wrong, np.nextafter(nearest, towards), nearest)


def _to_bf16(numbers: Array, rounding: Rounding) -> Array:
    if numbers.dtype in (np.float16, np.float32):
        bits = numbers.astype(np.float32, copy=False).view(np.uint32)
    else:
        # Rounding twice would be wrong near a tie. So cut to fp32, and let its last bit say that something was lost.
        cut = _to_native(numbers, np.float32, "zero")
        bits = cut.view(np.uint32) | (cut.astype(np.longdouble) != numbers.astype(np.longdouble))
    if rounding == "nearest":
        bits = bits + (np.uint32(0x7FFF) + ((bits >> np.uint32(16)) & np.uint32(1)))
    return np.where(np.isnan(numbers), np.uint32(0x7FFF), bits >> np.uint32(16)).astype(np.uint16)


def to_tf32(numbers: Array) -> Array:
    """Drop the 13 bits of fp32 that tensor cores ignore. They do not round."""
    return (numbers.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


def to_integer(numbers: Array, dtype: Any) -> Array:
    """Convert as an H100 does: towards zero, with saturation. Triton leaves values out of range undefined."""
    limits = np.iinfo(dtype)
    if limits.bits == 8:  # it has no such instruction, so 128.0 becomes the int8 -128
        return to_integer(numbers, f"{limits.kind}2").astype(dtype)
    exact = np.nan_to_num(numbers.astype(np.longdouble), nan=0)
    whole = np.clip(exact, np.longdouble(limits.min), np.longdouble(limits.max)).astype(dtype)
    if limits.bits == 64 or numbers.dtype == np.float64:  # a NaN is not 0 there, but the highest bit
        return np.where(np.isnan(numbers), np.array(1 << (limits.bits - 1), np.uint64).astype(dtype), whole)
    return whole
