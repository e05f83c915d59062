"""The seeded values that every operation is tried on: all pairs of a type's edge values, and then random ones."""

import functools
import math
import random

import torch

SIZE = 256
TYPES = {
    "int1": torch.bool,
    "int8": torch.int8,
    "uint8": torch.uint8,
    "int16": torch.int16,
    "uint16": torch.int16,  # old releases of torch lack the wide unsigned types, so the kernel casts the bits
    "int32": torch.int32,
    "uint32": torch.int32,
    "int64": torch.int64,
    "uint64": torch.int64,
    "float16": torch.float16,
    "bfloat16": torch.bfloat16,
    "float32": torch.float32,
    "float64": torch.float64,
    "float8e4nv": torch.float8_e4m3fn,
    "float8e5": torch.float8_e5m2,
}

# Ties and limits of the narrower types, on both sides of zero.
_NEAR_ROUNDINGS = [0.5, 1.5, 2.5, 1.99, 1.0625, 1.1875, 1.125, 1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 127.5, 255.9]
_NEAR_LIMITS = [448, 464, 465, 57344, 61440, 65504, 65520, 2.0**31, 2.0**32, 2.0**63, 2.0**-10, 2.0**-25]


@functools.cache
def operand(description, position):
    """Make operand number `position`. A description is a type, and after a colon a kind of values other than edges."""
    name, _, kind = description.partition(":")
    dtype, rng = TYPES[name], random.Random(f"{description} {position}")
    if dtype == torch.bool:
        return torch.tensor([rng.random() < 0.5 for _ in range(SIZE)])
    if kind:
        return torch.tensor([_KINDS[kind](rng) for _ in range(SIZE)], dtype=torch.float64).to(dtype)
    if name.startswith("float8"):
        return torch.tensor(rng.sample(range(256), SIZE), dtype=torch.uint8).view(dtype)
    if dtype.is_floating_point:
        return _floats(dtype, position, rng)
    return _integers(dtype, position, rng)


_KINDS = {
    "normal": lambda rng: rng.gauss(0, 1),
    "near-one": lambda rng: rng.uniform(0.9, 1.1),
    "small": lambda rng: rng.randrange(-9, 10),
    "divisor": lambda rng: rng.choice([1, 2, 3, 7, 100, -2, -3, -7]),  # dividing by 0 is undefined, as is MIN / -1
    "shift": lambda rng: rng.randrange(8),  # so is a shift by the type's width
    "index": lambda rng: rng.randrange(16),
}


def _pairs(edges, position):
    if position == 0:
        return [each for each in edges for _ in edges]
    return (edges[position - 1 :] + edges[: position - 1]) * len(edges)


def _floats(dtype, position, rng):
    limits = torch.finfo(dtype)
    edges = [0.0, -0.0, 1.0, -1.0, 0.1, -7.5, math.inf, -math.inf, math.nan, limits.max, limits.tiny, limits.tiny / 4]
    values = _pairs(edges, position) + [sign * each for each in _NEAR_ROUNDINGS + _NEAR_LIMITS for sign in (1, -1)]
    if position:
        values[len(edges) ** 2 :] = []
    values += [rng.gauss(0, 1) * 2 ** rng.randrange(-3, 4) for _ in range(SIZE - len(values))]
    return torch.tensor(values, dtype=torch.float64).to(dtype)


def _integers(dtype, position, rng):
    limits = torch.iinfo(dtype)
    edges = [0, 1, 2, 7, 100, -1, -2, -7, limits.min, limits.min + 1, limits.max, limits.max - 1]
    values = [*_pairs(edges, position), 257, 259, 2049, 2**24 + 1, 2**24 + 2**16 + 1, 2**53 + 1]
    values += [rng.getrandbits(rng.randrange(1, limits.bits + 1)) for _ in range(SIZE - len(values))]
    wrapped = [(value - limits.min) % (1 << limits.bits) + limits.min for value in values]
    return torch.tensor(wrapped, dtype=dtype)
