"""The differences from an H100 that remain. `docs/emulation.md` has a row for each name here."""

import re

import numpy as np
import torch
from operands import TYPES


def of_values(operation, operands, found, expected):
    """Yield each difference that can show in this operation, and the values that it explains."""
    source, types = operation.source, [each.partition(":")[0] for each in operation.operands]
    x, ours, theirs = operands[0], found.values, expected.values
    if "float" in expected.type and re.search(r"tl\.(min|max|clamp)|%", source):
        yield "The sign of a zero", (ours == 0) & (theirs == 0)
    if "float" in types[0] and "int" in expected.type and re.search(r"tl\.u?int\d", source):
        limits = np.iinfo(theirs.dtype)
        yield "A float out of an integer's range", ~((x > limits.min - 1) & (x < limits.max + 1))
    if re.search(r"libdevice|tl\.(ceil|floor|r?sqrt|\w+_rn|exp2?|log2?|erf|sin|cos)\(", source) and "float" in types[0]:
        used = operands[: 1 + len(re.findall(r", [yz]\b", source))]
        extreme = [_is_extreme(each, types[0]) for each in used]
        if "float" in expected.type:
            extreme.append(_is_extreme(ours, expected.type))
        yield "The ends of the range in math functions", np.any(extreme, 0)
    if "%" in source and "float" in types[0]:
        y, eps = operands[1], torch.finfo(TYPES[types[0]]).eps
        is_near_a_multiple = np.abs(x / y - np.rint(x / y)) <= 2 * eps * np.abs(x / y)
        is_rounded = np.abs(ours - theirs) <= 2 * eps * np.abs(x)
        is_extreme = ~np.isfinite(x / y) | _is_extreme(x, types[0]) | _is_extreme(y, types[0])
        yield "`%` on floats", is_near_a_multiple | is_rounded | is_extreme
    if "x.to(tl.bfloat16)" in source:
        if types[0] == "float8e5":
            yield "Two conversions to bf16", ~np.isfinite(x)
        elif "int" in types[0]:
            yield "Two conversions to bf16", np.abs(x) > 2**24
    if "tl.clamp" in source and "propagate_nan" not in source:
        yield "A NaN in `tl.clamp`", np.isnan(x)
    if "float8" in types[0] and "tl.dot" in source:
        yield "Sums in an fp8 `tl.dot`", np.abs(ours - theirs) <= 2**-11 * np.maximum(np.abs(theirs), 8)


def _is_extreme(values, type_name):
    """Say which values are subnormal, or within a factor of two of the least normal or the largest value."""
    limits = torch.finfo(TYPES[type_name])
    size = np.abs(values)
    return ((size > 0) & (size < 2 * limits.tiny)) | ((size > limits.max / 2) & np.isfinite(size))
