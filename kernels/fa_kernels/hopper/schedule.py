"""One program stays on each processor, and one of its warps takes tiles from a shared counter until none is left.

The longest go first, so that the programs end together. But that order holds only within a section of a few
heads, so that the tiles that run at one time share their keys in the L2 cache.
Sequences of varied lengths go longest first too.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier

from fa_kernels import device, replay
from fa_kernels.hopper import pipeline, releases
from fa_kernels.pieces import sequence
from fa_kernels.problem import UNBOUNDED, Problem, count

_WORDS = gl.constexpr(8)
_FIXED_ROUNDS = 8
_CACHE_BYTES = 32 << 20


class WorkQueue(NamedTuple):
    """Tiles are blocks of queries in the forward pass and of keys in the backward. The rest is the other side."""

    Work: gl.tensor  # the counter; with varied lengths then the number of blocks, and two words for each
    tiles: gl.tensor
    section: gl.tensor  # in tiles, at least
    last_section: gl.tensor
    dynamic: gl.tensor  # 0 if the tiles are assigned in fixed rounds, with no counter
    heads: gl.tensor
    Cu: gl.tensor
    length: gl.tensor
    OtherCu: gl.tensor
    other_length: gl.tensor


class Tile(NamedTuple):
    batch: gl.tensor  # negative after the last one
    head: gl.tensor
    first: gl.tensor
    start: gl.tensor  # of its sequence
    length: gl.tensor
    other_start: gl.tensor
    other_length: gl.tensor


class Scheduler(NamedTuple):
    tiles: pipeline.Pipeline
    requested: gl.shared_memory_descriptor


@triton.jit(do_not_specialize=["batch", "short"])
def _rank(Cu: tl.tensor, Work: tl.tensor, batch: tl.tensor, short: tl.tensor, BLOCK: tl.constexpr) -> None:
    """Lists each sequence's blocks behind those of all longer ones: whose they are, and where they begin."""
    own = tl.program_id(0)
    length = tl.load(Cu + own + 1) - tl.load(Cu + own)
    blocks = tl.where(length > short, tl.cdiv(length, BLOCK), 0)
    before = 0
    total = 0
    for first in range(0, batch, 1024):
        others = first + tl.arange(0, 1024)
        lengths = tl.load(Cu + others + 1, others < batch, 0) - tl.load(Cu + others, others < batch, 0)
        theirs = tl.where(lengths > short, tl.cdiv(lengths, BLOCK), 0)
        before += tl.sum(tl.where((theirs > blocks) | ((theirs == blocks) & (others < own)), theirs, 0))
        total += tl.sum(theirs)
    for first in range(0, blocks, 128):
        each = first + tl.arange(0, 128)
        tl.store(Work + 2 + 2 * (before + each), own, each < blocks)
        tl.store(Work + 3 + 2 * (before + each), before, each < blocks)
    if own == 0:
        tl.store(Work, 0)
        tl.store(Work + 1, total)


def arguments(
    tensor: torch.Tensor, problem: Problem, block: int, *, by_keys: bool, shares: int = 1
) -> tuple[int, WorkQueue]:
    """How many programs to launch for blocks of `tensor`, and their work queue. Each head counts `shares` times.

    A queue by keys is to be cleared by `workspace.prepare`, which saves a launch.
    """
    sides = ((problem.cu_q, problem.len_q), (problem.cu_k, problem.len_k))
    (cu, length), other = reversed(sides) if by_keys else sides
    batch, heads, processors = problem.batch(tensor), tensor.shape[-2] * shares, device.gpu_of(tensor.device).processors
    tiles = heads * most_blocks(tensor, problem, block, length)
    dynamic = cu is not None or by_keys or not _is_short(tensor, problem, tiles, processors)
    if cu is None:
        work = tensor.new_zeros(1, dtype=torch.int32)  # also gives a new thread the CUDA context that descriptors need
        if dynamic:
            replay.made(work, zeroed=not by_keys)
        else:
            replay.unread(work)
    else:
        work = replay.made(cu.new_empty(2 + 2 * tiles // heads))
        replay.launch(_rank, (batch,), cu, work, batch, problem.short, block)
    sections = (1, 1)
    if problem.right < UNBOUNDED and problem.left == UNBOUNDED:  # a triangle
        last = 2 * processors if by_keys else processors  # the backward pass has longer tiles to even out
        sections = (processors, last if dynamic else tiles)
    return min(tiles, processors), WorkQueue(work, tiles, *sections, int(dynamic), heads, cu, length, *other)


def most_blocks(tensor: torch.Tensor, problem: Problem, block: int, length: int) -> int:
    batch = problem.batch(tensor)
    return batch * count(length, block) if problem.cu_q is None else tensor.shape[0] // block + batch


def _is_short(q: torch.Tensor, problem: Problem, tiles: int, processors: int) -> bool:
    """Whether clearing a counter would take longer than it saves, with keys and values that all stay in the cache."""
    cached = 2 * q.element_size() * q.numel() // problem.len_q * problem.len_k
    return tiles <= processors or (tiles <= _FIXED_ROUNDS * processors and cached <= _CACHE_BYTES)


@gluon.jit
def make_scheduler(CONSUMERS: gl.constexpr) -> Scheduler:
    stages = gl.allocate_shared_memory(gl.int32, [2, _WORDS], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    return Scheduler(pipeline.make(stages, CONSUMERS), pipeline.barriers(1, 1).index(0))


@gluon.jit
def _words() -> gl.tensor:
    """Every thread holds all of them."""
    return gl.arange(0, _WORDS, gl.BlockedLayout([_WORDS], [32], [gl.num_warps()], [0]))


@gluon.jit
def _send(scheduler: Scheduler, sent: gl.tensor, fields: gl.tuple) -> None:
    at = _words()
    words = at * 0
    for field in gl.static_range(len(fields)):
        words = gl.where(at == field, fields[field], words)
    stage, full = pipeline.acquire(scheduler.tiles, sent)
    stage.store(words)
    releases.barrier()
    mbarrier.arrive(full)


@gluon.jit
def receive(scheduler: Scheduler, received: gl.tensor) -> Tile:
    at = _words()
    words = pipeline.wait(scheduler.tiles, received).load(at.type.layout)
    releases.barrier()
    pipeline.release(scheduler.tiles, received)
    return Tile(*[gl.sum(gl.where(at == field, words, 0)) for field in (0, 1, 2, 3, 4, 5, 6)])


@gluon.jit
def request(scheduler: Scheduler) -> None:
    """For the next tile: once for each, and late, since an idle program could take it sooner."""
    mbarrier.arrive(scheduler.requested)


@gluon.jit
def _in_order(ticket: gl.tensor, heads: gl.tensor, blocks: gl.tensor, queue: WorkQueue) -> tuple[gl.tensor, gl.tensor]:
    """A head, and the rank of a block from the shortest up. Counted from the end, so the last section is whole."""
    remaining = heads * blocks - 1 - ticket
    last, wide = gl.cdiv(queue.last_section, blocks), gl.cdiv(queue.section, blocks)
    is_last = remaining // blocks < last
    later = gl.where(is_last, 0, last + (remaining // blocks - last) // wide * wide)
    within = remaining - later * blocks
    wide = gl.minimum(gl.where(is_last, last, wide), heads - later)
    return heads - 1 - later - within % wide, within // wide


@gluon.jit
def produce_tiles(
    scheduler: Scheduler, queue: WorkQueue, BLOCK: gl.constexpr, FIRST_IS_LONGEST: gl.constexpr, PAGE: gl.constexpr
) -> None:
    tiles, heads = queue.tiles, queue.heads
    if queue.Cu is not None:
        tiles = gl.load(queue.Work + 1) * heads
    ticket = gl.program_id(0)
    sent = 0
    while ticket < tiles:
        if queue.Cu is None:
            blocks = gl.cdiv(queue.length, BLOCK)
            head, rank = _in_order(ticket, tiles // blocks, blocks, queue)
            batch, head = head // heads, head % heads
            start, length = sequence(queue.Cu, batch, queue.length)
        else:
            listed = queue.Work + 2 + ticket // heads * 2
            batch = gl.load(listed)
            start, length = sequence(queue.Cu, batch, queue.length)
            blocks = gl.cdiv(length, BLOCK)
            head, rank = _in_order(ticket - gl.load(listed + 1) * heads, heads, blocks, queue)
        other_start, other_length = sequence(queue.OtherCu, batch, queue.other_length)
        if PAGE > 0:  # the table of pages can be too short
            other_length = gl.minimum(other_length, queue.other_length)
        first = (blocks - 1 - rank if FIRST_IS_LONGEST else rank) * BLOCK
        _send(scheduler, sent, (batch, head, first, start.to(gl.int32), length, other_start.to(gl.int32), other_length))
        mbarrier.wait(scheduler.requested, sent & 1)
        sent += 1
        ticket = gl.num_programs(0)
        if queue.dynamic == 0:  # there and back, so that whoever had the longest gets the shortest
            ticket = sent * ticket + gl.where(sent % 2 == 0, gl.program_id(0), ticket - 1 - gl.program_id(0))
        elif ticket < tiles:  # else the first round was all
            ticket += gl.atomic_add(queue.Work, 1, sem="relaxed")
    _send(scheduler, sent, (-1,))
