"""Pipelines in shared memory, from a producer to its consumers. Each side counts the items that it has handled."""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier


class Pipeline(NamedTuple):
    items: gl.shared_memory_descriptor
    full: gl.shared_memory_descriptor  # a barrier for each stage
    empty: gl.shared_memory_descriptor


@gluon.jit
def barriers(STAGES: gl.constexpr, ARRIVALS: gl.constexpr) -> gl.shared_memory_descriptor:
    made = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    for at in gl.static_range(STAGES):
        mbarrier.init(made.index(at), count=ARRIVALS)
    return made


@gluon.jit
def make(items: gl.shared_memory_descriptor, CONSUMERS: gl.constexpr) -> Pipeline:
    return Pipeline(items, barriers(items.shape[0], 1), barriers(items.shape[0], CONSUMERS))


@gluon.jit
def stage(pipe: Pipeline, count: gl.tensor) -> gl.tensor:
    return (count.to(gl.uint32) % pipe.full.shape[0]).to(gl.int32)


@gluon.jit
def item(pipe: Pipeline, count: gl.tensor) -> gl.shared_memory_descriptor:
    return pipe.items.index(stage(pipe, count))


@gluon.jit
def _phase(pipe: Pipeline, count: gl.tensor) -> gl.tensor:
    return (count.to(gl.uint32) // pipe.full.shape[0]).to(gl.int32) & 1


@gluon.jit
def acquire(pipe: Pipeline, count: gl.tensor) -> tuple[gl.shared_memory_descriptor, gl.shared_memory_descriptor]:
    """Waits for room. Returns it, and the barrier that tells the consumers."""
    at = stage(pipe, count)
    mbarrier.wait(pipe.empty.index(at), _phase(pipe, count) ^ 1)
    return pipe.items.index(at), pipe.full.index(at)


@gluon.jit
def wait(pipe: Pipeline, count: gl.tensor, wanted: gl.tensor = True) -> gl.shared_memory_descriptor:
    at = stage(pipe, count)
    mbarrier.wait(pipe.full.index(at), _phase(pipe, count), pred=wanted)
    return pipe.items.index(at)


@gluon.jit
def release(pipe: Pipeline, count: gl.tensor, taken: gl.tensor = True) -> None:
    mbarrier.arrive(pipe.empty.index(stage(pipe, count)), pred=taken)


@gluon.jit
def skip(pipe: Pipeline, count: gl.tensor, wanted: gl.tensor) -> None:
    """Lets an item pass unread."""
    wait(pipe, count, wanted)
    release(pipe, count, wanted)


@gluon.jit
def reserve(pipe: Pipeline, count: gl.tensor) -> None:
    """Fills nothing in, so that one of two consumers can use the stage for its results. The other passes it by."""
    _, full = acquire(pipe, count)
    mbarrier.arrive(full)


@gluon.jit
def reserve_two(pipe: Pipeline, count: gl.tensor) -> None:
    reserve(pipe, count)
    reserve(pipe, count + 1)


@gluon.jit
def release_reserved(pipe: Pipeline, count: gl.tensor, was_reserved: gl.tensor = True) -> None:
    """For both consumers."""
    mbarrier.arrive(pipe.empty.index(stage(pipe, count)), count=2, pred=was_reserved)
