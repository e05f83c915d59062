"""The Triton functions that the operations' kernels call."""

import triton
import triton.language as tl


@triton.jit
def keep(OUT, TYPE, r):
    """Store the result as it is, and its type as a kind, a width and the bits of a mantissa."""
    tl.store(TYPE + 1, r.dtype.primitive_bitwidth)
    if r.dtype.is_floating():
        tl.store(TYPE + 2, r.dtype.fp_mantissa_width)
    else:
        tl.store(TYPE, 1 if r.dtype.is_int_signed() else 2)
    if r.dtype.is_bool():
        tl.store(OUT + tl.arange(0, 256), r.to(tl.uint8))
    else:
        tl.store(OUT.to(tl.pointer_type(r.dtype)) + tl.arange(0, 256), r)


@triton.jit
def larger(a, b):
    if a > b:
        return a
    return b


@triton.jit
def recurrence(factor_a, sum_a, factor_b, sum_b):
    return factor_a * factor_b, sum_a * factor_b + sum_b


@triton.jit
def scaled(x, factor=3):
    return x * factor


@triton.jit
def wide(x):
    return tl.reshape(tl.join(x, x), (16, 32))


@triton.jit
def tall(x):
    return tl.reshape(tl.broadcast_to(x[None, :], (2, 256)), (32, 16))


@triton.jit
def square(x):
    return tl.reshape(tl.broadcast_to(x[:, None], (256, 16)), (64, 64))
