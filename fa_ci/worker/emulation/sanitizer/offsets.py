"""32-bit offsets that are right at a test's sizes and wrap around at real ones.

Nearly every offset in a kernel has 32 bits, so only the form that fails in practice is reported: an index that grows
with the input, times a stride that the launch has passed in. Integer operations hand on what they know of that.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fa_ci.worker.emulation.sanitizer.launch import Argument

_MOST_FACTORS = 12
_SMALL_SHARE = 16
_WRAPS_AT = 2**31


class Growth(NamedTuple):
    """How a 32-bit value depends on the input's size."""

    source: str | None  # the index that it grows with. With none, it is made of the kernel's integer arguments
    factors: tuple[int, ...] = ()  # the constants that the index has been multiplied by, and their products
    strides: tuple[int, ...] = ()  # the same, where an argument is among the factors
    reach: int = 0  # the largest value that a product with a stride has had


ARGUMENT = Growth(None)
PROGRAM_ID = Growth("a program id")
LOOP_INDEX = Growth("a loop's index")
LOADED_INDEX = Growth("an index that it has loaded")


def of_product(left: Any, right: Any) -> Growth | None:
    if right.growth and right.growth.source:
        left, right = right, left
    growth = left.growth
    if not growth or not growth.source:
        return growth or right.growth
    if left.data.itemsize != 4 or (right.growth and right.growth.source):
        return growth
    by = abs(int(right.data.flat[0]))
    factors = (by, *(each * by for each in growth.factors))
    strides = tuple(each * by for each in growth.strides)
    if right.growth:
        return Growth(growth.source, (), (*factors, *strides)[:_MOST_FACTORS], by * int(left.data.max()))
    return Growth(growth.source, factors[:_MOST_FACTORS], strides, by * growth.reach)


def of_sum(left: Any, right: Any) -> Growth | None:
    one, other = left.growth, right.growth
    if not one or not other or not other.source:
        return one or other
    if not one.source:
        return other
    factors, strides = (one.factors + other.factors)[:_MOST_FACTORS], (one.strides + other.strides)[:_MOST_FACTORS]
    return Growth(one.source if one.strides else other.source, factors, strides, max(one.reach, other.reach))


def of_first(*operands: Any) -> Growth | None:
    return next((each.growth for each in operands if hasattr(each, "growth")), None)


def of_remainder(left: Any, right: Any) -> Growth | None:
    return left.growth if right.growth else None  # that of a constant is small


RULES: dict[str, Callable[..., Growth | None]] = {
    "create_mul": of_product,
    "create_add": of_sum,
    "create_sub": of_sum,
    "create_minsi": of_sum,
    "create_maxsi": of_sum,
    "create_srem": of_remainder,
    "create_sdiv": of_first,
    "create_splat": of_first,
    "create_broadcast": of_first,
    "create_expand_dims": of_first,
    "create_int_cast": of_first,
}


def hand_on(operation: Callable[..., Any], rule: Callable[..., Growth | None]) -> Callable[..., Any]:
    def create(builder: Any, *operands: Any) -> Any:
        result = operation(builder, *operands)
        if builder.follows_offsets:
            result.growth = rule(*operands)
        return result

    return create


def warning(offsets: Any, argument: Argument, largest: int) -> str | None:
    """Say at which size the offset wraps, if it is of the form that does.

    No table of indices grows that large. Nor does a tensor that is small beside the launch's largest, which has
    `largest` elements.
    """
    layout = argument.layout
    stride = max((each for each in offsets.growth.strides if each > 1 and each in layout.strides), default=None)
    if stride is None or argument.holds_indices or _SMALL_SHARE * math.prod(layout.shape) < largest:
        return None
    if _stays_in_one_matrix(layout.shape, layout.strides, stride, offsets.growth.reach):
        return None
    return (
        f"The offset into {layout.name}, of shape {layout.shape}, is {offsets.growth.source} times the stride "
        f"{stride:,}, in 32 bits. It wraps once the tensor spans 2³¹ elements ({2 * layout.itemsize} GiB), which with "
        f"this stride is from index {math.ceil(_WRAPS_AT / stride):,} on."
    )


def _stays_in_one_matrix(shape: Sequence[int], strides: Sequence[int], stride: int, reach: int) -> bool:
    """Say whether the offset only moves within the last two axes in memory, of a tensor that has more.

    A head's offset within one token does. Such a tensor grows along its other axes, so this offset never wraps.
    """
    if len(shape) < 3:
        return False
    inner_stride, inner_size = sorted(zip(strides, shape, strict=True))[1]
    return stride == inner_stride and reach < inner_stride * inner_size
