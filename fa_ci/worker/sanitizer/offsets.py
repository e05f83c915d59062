"""32-bit offsets that are right at a test's sizes and wrap around at real ones.

Nearly every offset in a kernel has 32 bits, so only the form that fails in practice is reported: an index that grows
with the input, times a stride that the launch has passed in, which reaches a pointer with no further scaling.
"""

import math
from collections.abc import Sequence
from typing import Any

from fa_ci.worker.executors.reports import ScaledIndex

_SMALL_SHARE = 16
_WRAPS_AT = 2**31


def warning(scaled: ScaledIndex, name: str, tensor: Any, largest: int) -> str | None:
    """Say at which size the offset wraps, if it is of the form that does.

    No table of indices grows that large. Nor does a tensor that is small beside the launch's largest, which has
    `largest` elements.
    """
    strides = tensor.stride()
    stride = max((each for each in scaled.strides if each > 1 and each in strides), default=None)
    if stride is None or holds_indices(tensor) or _SMALL_SHARE * tensor.numel() < largest:
        return None
    if _stays_in_one_matrix(tensor.shape, strides, stride, scaled.reach):
        return None
    return (
        f"The offset into {name}, of shape {list(tensor.shape)}, is {scaled.index} times the stride {stride:,}, in 32 "
        f"bits. It wraps once the tensor spans 2³¹ elements ({2 * tensor.element_size()} GiB), which with this stride "
        f"is from index {math.ceil(_WRAPS_AT / stride):,} on."
    )


def holds_indices(tensor: Any) -> bool:
    return not tensor.is_floating_point() and tensor.element_size() >= 4


def _stays_in_one_matrix(shape: Sequence[int], strides: Sequence[int], stride: int, reach: int) -> bool:
    """Say whether the offset only moves within the last two axes in memory, of a tensor that has more.

    A head's offset within one token does. Such a tensor grows along its other axes, so this offset never wraps.
    """
    if len(shape) < 3:
        return False
    inner_stride, inner_size = sorted(zip(strides, shape, strict=True))[1]
    return stride == inner_stride and reach < inner_stride * inner_size
