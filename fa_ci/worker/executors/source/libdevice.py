"""The rarer functions of the vendors' math libraries, in numpy. They go by the names that Triton gives them."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from fa_ci.worker.executors.source.programs import Array

Rounding = Literal["nearest", "zero", "down", "up"]

_CONVERSION = re.compile(r"(float|double|u?int|u?ll)2(float|double|u?int|u?ll)")
_ROUNDINGS: dict[str, Rounding] = {"rn": "nearest", "rz": "zero", "rd": "down", "ru": "up"}
_TO_WHOLE = {"nearest": np.rint, "zero": np.trunc, "down": np.floor, "up": np.ceil}


def _special(name: str) -> Callable[[Array], Array]:
    """Take a function that numpy lacks from `torch.special`."""

    def compute(x: Array) -> Array:
        import torch

        return getattr(torch.special, name)(torch.from_numpy(np.array(x))).numpy()

    return compute


def _each(function: Callable[..., Any]) -> Callable[..., Array]:
    """Apply a function of Python numbers to every element."""
    return lambda *arrays: np.frompyfunc(function, len(arrays), 1)(*arrays)


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except OverflowError:
        return math.inf
    except ValueError:
        return math.copysign(math.inf, x) if x == 0 else math.nan


def _sinpi(x: Array) -> Array:
    whole = np.rint(x)
    return np.where(x == whole, 0 * x, np.sin(np.pi * (x - whole)) * (1 - 2 * (whole % 2)))


def _cospi(x: Array) -> Array:
    whole = np.rint(x)
    return np.sin(np.pi * (0.5 - np.abs(x - whole))) * (1 - 2 * (whole % 2)) + 0.0  # never -0


def _round_half_away(x: Array) -> Array:
    return np.where(np.abs(x - np.trunc(x)) == 0.5, x + np.copysign(0.5, x), np.rint(x))


def _remainder(x: Array, y: Array) -> Array:
    rest = np.fmod(x, 2 * y)  # exact, and it leaves the quotient's parity
    quotient = np.rint(rest / y)
    return np.where(quotient == 0, rest, np.where(rest == quotient * y, 0 * x, rest - quotient * y))


def _logb(x: Array) -> Array:
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(np.abs(x)))


def _norm(*coordinates: Array) -> Array:
    return functools.reduce(np.hypot, coordinates)


def _bits(function: Callable[[str], int]) -> Callable[[Array], Array]:
    """Apply a function to the binary digits of every element, most significant first."""

    def compute(x: Array) -> Array:
        width = 8 * x.itemsize
        return _each(lambda value: function(f"{value % (1 << width):0{width}b}"))(x).astype(np.uint64)

    return compute


def _byte_perm(x: Array, y: Array, selectors: Array) -> Array:
    pool = (y.astype(np.int64) << 32) | (x.astype(np.int64) & 0xFFFFFFFF)
    return sum(((pool >> (8 * ((selectors >> (4 * at)) & 7))) & 0xFF) << (8 * at) for at in range(4))


def _high_product(x: Array, y: Array) -> Array:
    return (x.astype(object) * y.astype(object) >> 8 * x.itemsize).astype(x.dtype)


def _mul24(x: Array, y: Array) -> Array:
    return ((x << 8) >> 8) * ((y << 8) >> 8)


_SAME_IN_NUMPY = "abs sqrt cbrt log10 tan sinh cosh hypot copysign isinf signbit"

# These get their floats as fp64, and the result is rounded once.
_IN_FP64: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: _special(name) for name in ("erfc", "erfcx", "erfinv")},
    **{name: _special(f"bessel_{name}") for name in ("j0", "j1", "y0", "y1")},
    "cyl_bessel_i0": _special("i0"),
    "cyl_bessel_i1": _special("i1"),
    "lgamma": _special("gammaln"),
    "tgamma": lambda x: _each(_gamma)(x).astype(np.float64),
    "normcdf": lambda x: _special("erfc")(-x / math.sqrt(2)) / 2,
    "normcdfinv": _special("ndtri"),
    "erfcinv": lambda x: -_special("ndtri")(x / 2) / math.sqrt(2),
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "fma": lambda x, y, z: x * y + z,
    "pow": np.power,
    "exp10": lambda x: np.power(10, x),
    "rcp": lambda x: 1 / x,
    "rcbrt": lambda x: 1 / np.cbrt(x),
    **dict.fromkeys(("norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *coordinates: 1 / _norm(*coordinates)),
    "sinpi": _sinpi,
    "cospi": _cospi,
    "saturatef": lambda x: np.fmin(np.fmax(x, 0), 1),
    "fdim": lambda x, y: np.where(x <= y, 0, x - y),
    "remainder": _remainder,
    **dict.fromkeys(("ldexp", "scalbn"), np.ldexp),
    "llrint": np.rint,
    "llround": _round_half_away,
    **dict.fromkeys(("finitef", "isfinited"), np.isfinite),
    "logb": _logb,
    "ilogb": lambda x: np.where(np.isnan(x), -np.inf, _logb(x)),
}

# These depend on the width of their operands.
_AS_GIVEN: dict[str, Callable[..., Array]] = {
    "nextafter": np.nextafter,
    "clz": _bits(lambda digits: len(digits) - len(digits.lstrip("0"))),
    "popc": _bits(lambda digits: digits.count("1")),
    "brev": _bits(lambda digits: int(digits[::-1], 2)),
    "ffs": _bits(lambda digits: digits[::-1].find("1") + 1),
    "byte_perm": _byte_perm,
    "mulhi": _high_product,
    "mul24": _mul24,
    "sad": lambda x, y, z: np.abs(x.astype(np.int64) - y) + z,
    "hadd": lambda x, y: (x.astype(np.int64) + y) >> 1,
    "rhadd": lambda x, y: (x.astype(np.int64) + y + 1) >> 1,
    "hiloint2double": lambda high, low: ((high.astype(np.int64) << 32) | low.view(np.uint32)).view(np.float64),
    "double2hiint": lambda x: x.view(np.int64) >> 32,
    "double2loint": lambda x: x.view(np.int64),
}


def parse(full_name: str) -> tuple[str, Rounding]:
    """Split off the rounding mode, or what marks a fast variant such as `fast_expf`."""
    if full_name.startswith("fast_"):
        return full_name.removeprefix("fast_").removesuffix("f"), "nearest"
    stem, _, suffix = full_name.rpartition("_")
    return (stem, _ROUNDINGS[suffix]) if suffix in _ROUNDINGS else (full_name, "nearest")


def can_compute(full_name: str, *, gives_fp64: bool) -> bool:
    """Rounding in a direction needs a wider type to compute in, which fp64 does not have everywhere."""
    name, rounding = parse(full_name)
    if "_as_" in name or name in _AS_GIVEN or _CONVERSION.fullmatch(name):
        return True
    return name in _IN_FP64 and (rounding == "nearest" or not gives_fp64)


def call(full_name: str, operands: list[Array], dtype: Any) -> Array:
    name, rounding = parse(full_name)
    if "_as_" in name:
        return operands[0].view(dtype)
    if name in _AS_GIVEN:
        return _AS_GIVEN[name](*operands).astype(dtype)
    if _CONVERSION.fullmatch(name):
        result = operands[0] if dtype.kind == "f" else _TO_WHOLE[rounding](operands[0])
    else:
        wider = np.float64 if rounding == "nearest" else np.longdouble
        result = _IN_FP64[name](*(each.astype(wider) if each.dtype.kind == "f" else each for each in operands))
    if dtype.kind == "f":
        return _to_float(result, dtype, rounding)
    if result.dtype.kind != "f":
        return result.astype(dtype)
    # Triton declares the result of these two as signed.
    return _to_integer(result, np.dtype(f"u{dtype.itemsize}") if name.endswith(("2uint", "2ull")) else dtype).view(
        dtype
    )


def _to_float(numbers: Array, dtype: Any, rounding: Rounding) -> Array:
    nearest = numbers.astype(dtype)
    if rounding == "nearest":
        return nearest
    # A long double holds every 64-bit integer, so these comparisons are exact.
    exact, rounded = numbers.astype(np.longdouble), nearest.astype(np.longdouble)
    if rounding == "zero":
        went_wrong, towards = np.abs(rounded) > np.abs(exact), 0.0
    elif rounding == "down":
        went_wrong, towards = rounded > exact, -np.inf
    else:
        went_wrong, towards = rounded < exact, np.inf
    return np.where(went_wrong, np.nextafter(nearest, dtype.type(towards)), nearest)


def _to_integer(numbers: Array, dtype: Any) -> Array:
    """Saturate, as an H100 does. A NaN gives 0, or the highest bit where either type has 64."""
    limits = np.iinfo(dtype)
    exact = np.nan_to_num(numbers.astype(np.longdouble), nan=0)
    whole = np.clip(exact, np.longdouble(limits.min), np.longdouble(limits.max)).astype(dtype)
    if limits.bits == 64 or numbers.dtype == np.float64:
        return np.where(np.isnan(numbers), np.array(1 << (limits.bits - 1), np.uint64).astype(dtype), whole)
    return whole
