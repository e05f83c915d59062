"""Queues in shared memory between the warps of a program. Each side counts the items that it has handled."""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier


class Ring(NamedTuple):
    items: gl.shared_memory_descriptor
    full: gl.shared_memory_descriptor  # a barrier for each slot
    free: gl.shared_memory_descriptor


@gluon.jit
def barriers(SLOTS: gl.constexpr, ARRIVALS: gl.constexpr) -> gl.shared_memory_descriptor:
    made = gl.allocate_shared_memory(gl.int64, [SLOTS, 1], mbarrier.MBarrierLayout())
    for at in gl.static_range(SLOTS):
        mbarrier.init(made.index(at), count=ARRIVALS)
    return made


@gluon.jit
def ring(items: gl.shared_memory_descriptor, READERS: gl.constexpr) -> Ring:
    return Ring(items, barriers(items.shape[0], 1), barriers(items.shape[0], READERS))


@gluon.jit
def slot(queue: Ring, count: gl.tensor) -> gl.tensor:
    return (count.to(gl.uint32) % queue.full.shape[0]).to(gl.int32)


@gluon.jit
def item(queue: Ring, count: gl.tensor) -> gl.shared_memory_descriptor:
    return queue.items.index(slot(queue, count))


@gluon.jit
def _lap(queue: Ring, count: gl.tensor) -> gl.tensor:
    return (count.to(gl.uint32) // queue.full.shape[0]).to(gl.int32) & 1


@gluon.jit
def claim(queue: Ring, count: gl.tensor) -> tuple[gl.shared_memory_descriptor, gl.shared_memory_descriptor]:
    """Waits for room. Returns it, and the barrier that tells the readers."""
    at = slot(queue, count)
    mbarrier.wait(queue.free.index(at), _lap(queue, count) ^ 1)
    return queue.items.index(at), queue.full.index(at)


@gluon.jit
def take(queue: Ring, count: gl.tensor, wanted: gl.tensor = True) -> gl.shared_memory_descriptor:
    at = slot(queue, count)
    mbarrier.wait(queue.full.index(at), _lap(queue, count), pred=wanted)
    return queue.items.index(at)


@gluon.jit
def release(queue: Ring, count: gl.tensor, taken: gl.tensor = True) -> None:
    mbarrier.arrive(queue.free.index(slot(queue, count)), pred=taken)


@gluon.jit
def skip(queue: Ring, count: gl.tensor, wanted: gl.tensor) -> None:
    """Lets an item pass unread."""
    take(queue, count, wanted)
    release(queue, count, wanted)


@gluon.jit
def lend(queue: Ring, count: gl.tensor) -> None:
    """Fills nothing in, so that one of two readers can use the slot for its results. The other passes it by."""
    _, full = claim(queue, count)
    mbarrier.arrive(full)


@gluon.jit
def lend_two(queue: Ring, count: gl.tensor) -> None:
    lend(queue, count)
    lend(queue, count + 1)


@gluon.jit
def give_back(queue: Ring, count: gl.tensor, borrowed: gl.tensor = True) -> None:
    """For both readers."""
    mbarrier.arrive(queue.free.index(slot(queue, count)), count=2, pred=borrowed)
