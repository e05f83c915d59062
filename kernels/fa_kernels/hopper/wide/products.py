"""Matrix products over the first DIM columns of a tile. A tensor cannot have 192, so those are 128 and 64."""

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, tma, warpgroup_mma, warpgroup_mma_wait

from fa_kernels.hopper import copies, releases, scores
from fa_kernels.problem import count

# fmt: off


def width(tensor: torch.Tensor) -> int:
    """Return 128, 192 or 256."""
    return count(tensor.shape[-1], 64) * 64


@gluon.jit
def multiply(left: gl.shared_memory_descriptor, right: gl.shared_memory_descriptor, DIM: gl.constexpr) -> gl.base_value:
    """Starts left @ right.T. With 192, that counts as two products in a wait."""
    if DIM == 192:
        part = scores.multiply(left.slice(0, 128, dim=1), right.slice(0, 128, dim=1))
        rest = right.slice(128, 64, dim=1).permute((1, 0))
        return warpgroup_mma(left.slice(128, 64, dim=1), rest, part, is_async=True)
    else:
        return scores.multiply(left.slice(0, DIM, dim=1), right.slice(0, DIM, dim=1))


@gluon.jit
def zeros(DIM: gl.constexpr) -> gl.tuple:
    if DIM == 192:
        return scores.zeros(128), scores.zeros(64)
    else:
        return (scores.zeros(DIM),)


@gluon.jit
def start_adding(sums: gl.tuple, factors: gl.tensor, right: gl.shared_memory_descriptor) -> gl.tuple:
    """Starts sums + factors @ right. The result is for `added`."""
    FIRST: gl.constexpr = sums[0].shape[1]
    left = scores.as_operand(factors, right.dtype, FIRST)
    coming = warpgroup_mma(left, right.slice(0, FIRST, dim=1), sums[0], is_async=True)
    if len(sums) == 2:
        again = scores.as_operand(factors, right.dtype, 64)
        return left, coming, again, warpgroup_mma(again, right.slice(FIRST, 64, dim=1), sums[1], is_async=True)
    else:
        return left, coming


@gluon.jit
def added(coming: gl.tuple) -> gl.tuple:
    if len(coming) == 4:
        _, first, _, second = warpgroup_mma_wait(0, [coming[0], coming[1], coming[2], coming[3]])
        return first, second
    else:
        _, first = warpgroup_mma_wait(0, [coming[0], coming[1]])
        return (first,)


@gluon.jit
def put(
    buffer: gl.shared_memory_descriptor, sums: gl.tuple, factor: gl.tensor, Target: tma.tensor_descriptor, at: gl.tuple
) -> None:
    room = copies.fitted(buffer, Target)
    tma.store_wait(0)
    releases.barrier()
    for part in gl.static_range(len(sums)):
        room.slice(128 * part, sums[part].shape[1], dim=1).store((sums[part] * factor).to(room.dtype))
    fence_async_shared()
    releases.barrier()
    releases.store(Target, at, room)


# fmt: on
