"""Tiles travel between global and shared memory by TMA, which reads zeros past a sequence's end and writes nothing.

A descriptor's axes are (batch, head, row, dim). TMA checks only an axis's end, so sequences that lie end to end
are all made to end there: the rows count up to 2³⁰, and the batch axis steps by rows too and takes a sequence's
end. One more axis takes the 2³⁰ rows off again, by wrapping around the address space. Moving the base back
instead faults, even though nothing is read there.
"""

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, mbarrier, tma

from fa_kernels import tiles
from fa_kernels.hopper import pipeline, releases
from fa_kernels.hopper.launch import Descriptor

TILE = gl.constexpr(gl.NVMMASharedLayout(128, 16))
_DENSE, _VARIED = (gl.NVMMASharedLayout(128, 16, rank=rank) for rank in (4, 5))
_NUMBERS = gl.NVMMASharedLayout(0, 32, rank=1)
_FAR = gl.constexpr(1 << 30)

# fmt: off


def describe(tensor: torch.Tensor, rows: int) -> Descriptor:
    block = [rows, tiles.padded(tensor.shape[-1])]
    if tensor.dim() == 3:
        return describe_sequences(tensor, tensor.shape, tensor.stride()[:2], block)
    (batch, length, heads, dim), (by_batch, by_row, by_head, _) = tensor.shape, tensor.stride()
    return Descriptor(tensor, [batch, heads, length, dim], [by_batch, by_head, by_row, 1], [1, 1, *block], _DENSE)


def describe_sequences(
    tensor: torch.Tensor, sizes: tuple[int, ...], strides: tuple[int, ...], block: list[int]
) -> Descriptor:
    (total, heads, dim), (by_row, by_head) = sizes, strides
    shape = [_FAR.value + 1, total + 1, heads, _FAR.value, dim]
    return Descriptor(tensor, shape, [(1 << 34) - by_row, by_row, by_head, by_row, 1], [1, 1, 1, *block], _VARIED)


def describe_numbers(tensor: torch.Tensor, count: int) -> Descriptor:
    """For one axis of fp32."""
    return Descriptor(tensor, tensor.shape, [1], [count], _NUMBERS)


@gluon.jit
def room(descriptor: tma.tensor_descriptor, TILES: gl.constexpr) -> gl.shared_memory_descriptor:
    SHAPE: gl.constexpr = [TILES, descriptor.block_shape[-2], descriptor.block_shape[-1]]
    return gl.allocate_shared_memory(descriptor.dtype, SHAPE, TILE)


@gluon.jit
def place(
    descriptor: tma.tensor_descriptor, batch: gl.tensor, start: gl.tensor, length: gl.tensor, head: gl.tensor,
    row: gl.tensor,
) -> tuple[gl.tensor, ...]:
    """The coordinates of a row of one sequence."""
    if len(descriptor.block_shape) == 5:
        return _FAR, start + length, head, _FAR - length + row, 0
    else:
        return batch, head, row, 0


@gluon.jit
def fitted(buffer: gl.shared_memory_descriptor, descriptor: tma.tensor_descriptor) -> gl.shared_memory_descriptor:
    """The part of a stage that a tile of this descriptor fills."""
    COLUMNS: gl.constexpr = descriptor.block_shape[-1]
    if buffer.shape[1] == COLUMNS:
        return buffer
    else:
        return releases.reinterpret(buffer, buffer.dtype, [2, buffer.shape[0], COLUMNS], TILE).index(0)


@gluon.jit
def fetch(pipe: pipeline.Pipeline, count: gl.tensor, descriptor: tma.tensor_descriptor, at: gl.tuple) -> None:
    buffer, full = pipeline.acquire(pipe, count)
    mbarrier.expect(full, descriptor.block_type.nbytes)
    releases.load(descriptor, at, full, fitted(buffer, descriptor))


@gluon.jit
def stage(buffer: gl.shared_memory_descriptor, values: gl.tensor) -> None:
    """Puts a consumer's values where TMA can read them, once it has read what was there."""
    tma.store_wait(0)
    releases.barrier()
    buffer.store(values)
    fence_async_shared()
    releases.barrier()


@gluon.jit
def put(
    buffer: gl.shared_memory_descriptor, values: gl.tensor, descriptor: tma.tensor_descriptor, at: gl.tuple
) -> None:
    stage(buffer, values.to(buffer.dtype))
    releases.store(descriptor, at, buffer)


@gluon.jit
def release_reserved(pipe: pipeline.Pipeline, count: gl.tensor, was_reserved: gl.tensor = True) -> None:
    """Releases a reserved stage, once TMA has read what was put there."""
    tma.store_wait(0)
    releases.barrier()
    pipeline.release_reserved(pipe, count, was_reserved)


# fmt: on
