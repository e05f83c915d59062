"""The backward pass. Two consumers take 64 keys each through the queries of every head in their group.

They work on transposed scores, so that dK and dV stay in their registers. For dQ they exchange the scores'
gradients through shared memory, and each adds a piece of 64 by 64 to the workspace. That happens one step
late, so that neither waits for the other. The order of those additions varies from run to run.

A step is 64 queries at head dim 128, and two parts of 64 at head dim 64: two pieces either way.
"""

from typing import NamedTuple

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import (
    fence_async_shared,
    mbarrier,
    tma,
    warpgroup_mma,
    warpgroup_mma_wait,
)

from fa_kernels import tiles
from fa_kernels.hopper import copies, groups, masks, pipeline, ptx, releases, schedule, scores, workspace
from fa_kernels.hopper.groups import Groups
from fa_kernels.hopper.launch import Descriptor, kernel, launch
from fa_kernels.hopper.masks import Rule, View
from fa_kernels.hopper.pipeline import Pipeline
from fa_kernels.hopper.schedule import Tile
from fa_kernels.hopper.scores import ROWS
from fa_kernels.problem import Problem

BLOCK_N = gl.constexpr(128)
_PIECE_LAYOUT = gl.constexpr(gl.NVMMASharedLayout(0, 32))

# fmt: off


class Pipelines(NamedTuple):
    scheduler: schedule.Scheduler
    k: Pipeline
    v: Pipeline
    q: Pipeline
    d_out: gl.shared_memory_descriptor  # these two go by the barriers of q
    rows: gl.shared_memory_descriptor


class Results(NamedTuple):
    staging: gl.shared_memory_descriptor  # an item for each consumer
    d_scores: gl.shared_memory_descriptor  # for each part of two steps
    exchanged: gl.shared_memory_descriptor  # both have stored a step's, and have read those of the step before
    Sums: tma.tensor_descriptor  # None for dK and dV alone
    DK: tma.tensor_descriptor
    DV: tma.tensor_descriptor
    scale: gl.tensor


@gluon.jit
def _load(
    pipelines: Pipelines, Q: tma.tensor_descriptor, K: tma.tensor_descriptor, V: tma.tensor_descriptor,
    DOut: tma.tensor_descriptor, Rows: tma.tensor_descriptor, rule: Rule, group: Groups, head_blocks: gl.tensor,
) -> None:
    PARTS: gl.constexpr = 128 // pipelines.d_out.shape[2]
    VARIED: gl.constexpr = len(Q.block_shape) == 5
    done = 0
    count = 0
    tile = schedule.receive(pipelines.scheduler, done)
    while tile.batch >= 0:
        lo, hi = masks.steps(tile, rule, BLOCK_N, ROWS * PARTS)
        kv_head, first_head, past_head = groups.heads(group, tile)
        own = copies.place(K, tile.batch, tile.start, tile.length, kv_head, tile.first)
        copies.fetch(pipelines.k, done, K, own)
        copies.fetch(pipelines.v, done, V, own)
        block = workspace.first_block(tile.batch, tile.other_start, tile.other_length, ROWS * PARTS, VARIED)
        head, step = first_head, lo
        for _ in range((past_head - first_head) * (hi - lo)):
            # With `step` in this loop's bounds alone, Triton 3.6 and 3.7 would take it for unused and never advance it.
            for within in range(PARTS):
                part = step * PARTS + within
                room, full = pipeline.acquire(pipelines.q, count)
                stage = pipeline.stage(pipelines.q, count)
                at = copies.place(Q, tile.batch, tile.other_start, tile.other_length, head, part * ROWS)
                rows_at = ((head * head_blocks + block) * PARTS + part) * 128
                mbarrier.expect(full, 2 * Q.block_type.nbytes + Rows.block_type.nbytes)
                releases.load(Q, at, full, room)
                releases.load(DOut, at, full, pipelines.d_out.index(stage))
                releases.load(Rows, [rows_at], full, pipelines.rows.index(stage))
                count += 1
            head, step = groups.advance(head, step, lo, hi)
        schedule.request(pipelines.scheduler)
        done += 1
        tile = schedule.receive(pipelines.scheduler, done)


@gluon.jit
def _start_dq(
    results: Results, k: gl.shared_memory_descriptor, steps: gl.tensor, CONSUMER: gl.constexpr
) -> gl.base_value:
    mbarrier.wait(results.exchanged, steps & 1)
    if k.shape[1] == 64:
        d_scores, keys = results.d_scores.index((steps & 1) * 2 + CONSUMER), k
    else:
        d_scores, keys = results.d_scores.index(steps & 1), k.slice(CONSUMER * 64, 64, dim=1)
    return warpgroup_mma(d_scores.permute((1, 0)), keys, scores.zeros(64), use_acc=False, is_async=True)


@gluon.jit
def _add_dq(results: Results, dq: gl.tensor, block: gl.tensor, CONSUMER: gl.constexpr) -> None:
    room = results.staging.index(CONSUMER)
    copies.stage(room, dq.reshape(4, 2, 8, 8, 4, 2).permute(3, 0, 2, 4, 1, 5).reshape(16, 256))
    ptx.add_to_global(results.Sums, [(block * 2 + CONSUMER) * 16, 0], room)


@gluon.jit
def _step(
    pipelines: Pipelines, results: Results, rule: Rule, seen: View, held: gl.tuple, dk: gl.tensor, dv: gl.tensor,
    done: gl.tensor, steps: gl.tensor, step: gl.tensor, slope: gl.tensor, earlier: gl.tensor, CONSUMER: gl.constexpr,
) -> tuple[gl.tensor, gl.tensor]:
    """`steps` counts all of the program's, and `earlier` is the workspace's block for the tile's step before."""
    BLOCK_D: gl.constexpr = dk.shape[1]
    PARTS: gl.constexpr = 128 // BLOCK_D
    DTYPE: gl.constexpr = pipelines.d_out.dtype
    WITH_DQ: gl.constexpr = results.Sums is not None
    BY_QUERY: gl.constexpr = gl.SliceLayout(0, scores.product_layout(64))
    for part in gl.static_range(PARTS):
        count = steps * PARTS + part
        q = pipeline.wait(pipelines.q, count)
        d_out = pipelines.d_out.index(pipeline.stage(pipelines.q, count))
        rows = pipelines.rows.index(pipeline.stage(pipelines.q, count))
        keys = pipelines.k.items.index(pipeline.stage(pipelines.k, done) + ptx.zero_from(count))
        if len(held) == 0:
            k = keys.slice(CONSUMER * ROWS, ROWS)
            v = pipelines.v.items.index(ptx.zero_from(count)).slice(CONSUMER * ROWS, ROWS)
        else:
            k, v = held
        s_coming = scores.multiply(k, q)
        dp_coming = scores.multiply(v, d_out)
        lse = rows.slice(0, 64).load(BY_QUERY)
        capped = masks.capped(warpgroup_mma_wait(1, [s_coming]), rule)
        s = masks.applied(capped, step * PARTS + part, seen, slope, rule, True)
        weights = gl.exp2(s * rule.gain - lse[None, :])
        p = scores.as_operand(weights, DTYPE, BLOCK_D)
        if rule.cap_gain is not None:
            weights *= 1.0 - capped * capped
        dv_coming = warpgroup_mma(p, d_out, dv, is_async=True)
        dp = warpgroup_mma_wait(1, [dp_coming])
        d_scores = (weights * (dp - rows.slice(64, 64).load(BY_QUERY)[None, :])).to(DTYPE)
        ds = scores.as_operand(d_scores, DTYPE, BLOCK_D)
        if WITH_DQ and earlier is not None and part == 0:
            dq_coming = _start_dq(results, keys, steps - 1, CONSUMER)
        dk_coming = warpgroup_mma(ds, q, dk, is_async=True)
        if WITH_DQ:
            results.d_scores.index((steps & 1) * PARTS + part).slice(CONSUMER * ROWS, ROWS).store(d_scores)
            if earlier is not None and part == 0:
                _add_dq(results, warpgroup_mma_wait(1, [dq_coming]), earlier, CONSUMER)  # this fences too
            elif part == PARTS - 1:
                fence_async_shared()
                releases.barrier()
            if part == PARTS - 1:
                mbarrier.arrive(results.exchanged)
        dk, dv, p, ds = warpgroup_mma_wait(0, [dk_coming, dv_coming, p, ds])
        pipeline.release(pipelines.q, count)
    return dk, dv


@gluon.jit
def _store_keys(
    results: Results, group: Groups, tile: Tile, dk: gl.tensor, dv: gl.tensor, CONSUMER: gl.constexpr
) -> None:
    BLOCK_D: gl.constexpr = dk.shape[1]
    VARIED: gl.constexpr = len(results.DK.block_shape) == 5
    first = tile.first + CONSUMER * ROWS
    if group.Parts is None:
        staging = results.staging.index(CONSUMER)  # at head dim 64, it has room for two tiles
        room = releases.reinterpret(staging, results.DK.dtype, [128 // BLOCK_D, ROWS, BLOCK_D], copies.TILE).index(0)
        at = copies.place(results.DK, tile.batch, tile.start, tile.length, tile.head, first)
        copies.put(room, dv, results.DV, at)
        copies.put(room, dk, results.DK, at)
    else:
        groups.store(group, tile, first, dv, 0, BLOCK_D, True, VARIED)
        groups.store(group, tile, first, dk, 0, BLOCK_D, False, VARIED)


@gluon.jit
def _consume(
    pipelines: Pipelines, results: Results, rule: Rule, group: Groups, head_blocks: gl.tensor, CONSUMER: gl.constexpr
) -> None:
    BLOCK_D: gl.constexpr = pipelines.d_out.shape[2]
    BLOCK_M: gl.constexpr = 128 * 64 // BLOCK_D
    VARIED: gl.constexpr = len(results.DK.block_shape) == 5
    done = 0
    steps = 0
    tile = schedule.receive(pipelines.scheduler, done)
    while tile.batch >= 0:
        lo, hi = masks.steps(tile, rule, BLOCK_N, BLOCK_M)
        seen = masks.view(tile, rule, CONSUMER, 64)
        block = workspace.first_block(tile.batch, tile.other_start, tile.other_length, BLOCK_M, VARIED)
        keys, values = pipeline.wait(pipelines.k, done), pipeline.wait(pipelines.v, done)
        if BLOCK_D == 64:
            held = (
                scores.load_operand(keys.slice(CONSUMER * ROWS, ROWS), 64),
                scores.load_operand(values.slice(CONSUMER * ROWS, ROWS), 64),
            )
            pipeline.release(pipelines.v, done)
        else:
            held = ()  # type: ignore[assignment]
        _, head, past_head = groups.heads(group, tile)
        step = lo
        slope = masks.slope(rule, tile.batch, head)
        dk, dv = scores.zeros(BLOCK_D), scores.zeros(BLOCK_D)
        dk, dv = _step(pipelines, results, rule, seen, held, dk, dv, done, steps, step, slope, None, CONSUMER)
        for _later in range((past_head - head) * (hi - lo) - 1):
            earlier = head * head_blocks + block + step
            steps += 1
            head, step = groups.advance(head, step, lo, hi)
            slope = masks.slope(rule, tile.batch, head)
            dk, dv = _step(pipelines, results, rule, seen, held, dk, dv, done, steps, step, slope, earlier, CONSUMER)
        if BLOCK_D != 64:
            pipeline.release(pipelines.v, done)
        if results.Sums is not None:
            dq = warpgroup_mma_wait(0, [_start_dq(results, keys, steps, CONSUMER)])
        pipeline.release(pipelines.k, done)
        _store_keys(results, group, tile, dk * results.scale, dv, CONSUMER)
        if results.Sums is not None:
            _add_dq(results, dq, head * head_blocks + block + step, CONSUMER)
        steps += 1
        done += 1
        tile = schedule.receive(pipelines.scheduler, done)
    tma.store_wait(0)


@kernel
def _hopper_backward(
    Q: tma.tensor_descriptor, K: tma.tensor_descriptor, V: tma.tensor_descriptor, DOut: tma.tensor_descriptor,
    DK: tma.tensor_descriptor, DV: tma.tensor_descriptor, Rows: tma.tensor_descriptor, Sums: tma.tensor_descriptor,
    head_blocks: gl.tensor, scale: gl.tensor,
    size: gl.tensor, shares: gl.tensor, kv_heads: gl.tensor, Parts: gl.base_value,
    Work: gl.tensor, count: gl.tensor, section: gl.tensor, last_section: gl.tensor, dynamic: gl.tensor,
    heads: gl.tensor, Cu: gl.tensor, length: gl.tensor, OtherCu: gl.tensor, other_length: gl.tensor,
    before: gl.tensor, after: gl.tensor, gain: gl.tensor, cap_gain: gl.tensor, Slopes: gl.tensor,
    slopes_batch: gl.tensor, BLOCK_D: gl.constexpr,
) -> None:
    DEPTH: gl.constexpr = 256 // BLOCK_D
    pipelines = Pipelines(
        schedule.make_scheduler(3),
        pipeline.make(copies.room(K, 2), 2),
        pipeline.make(copies.room(V, 1), 2),
        pipeline.make(copies.room(Q, DEPTH), 2),
        copies.room(DOut, DEPTH),
        gl.allocate_shared_memory(gl.float32, [DEPTH, 128], Rows.layout),
    )
    results = Results(
        gl.allocate_shared_memory(gl.float32, [2, 16, 256], _PIECE_LAYOUT),
        gl.allocate_shared_memory(Q.dtype, [DEPTH, BLOCK_N, 64], copies.TILE),
        pipeline.barriers(1, 2).index(0), Sums, DK, DV, scale,
    )
    rule = Rule(before, after, gain, cap_gain, Slopes, slopes_batch)
    group = Groups(size, shares, kv_heads, Parts)
    queue = schedule.WorkQueue(Work, count, section, last_section, dynamic, heads, Cu, length, OtherCu, other_length)
    fence_async_shared()
    gl.warp_specialize([
        (_consume, (pipelines, results, rule, group, head_blocks, 0)),
        (_consume, (pipelines, results, rule, group, head_blocks, 1)),
        (_load, (pipelines, Q, K, V, DOut, Rows, rule, group, head_blocks)),
        (schedule.produce_tiles, (pipelines.scheduler, queue, BLOCK_N, True, 0)),
    ], [4, 1, 1], [240, 24, 24])


def backward(
    d_out: torch.Tensor, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor, lse: torch.Tensor,
    delta: torch.Tensor, problem: Problem, dq: torch.Tensor | None, dk: torch.Tensor, dv: torch.Tensor,
) -> None:
    """Without `dq` it is deterministic."""
    group = groups.plan(q, k, problem, BLOCK_N.value)
    programs, queue = schedule.arguments(k, problem, BLOCK_N.value, by_keys=True, shares=group.shares)
    space = workspace.prepare(out, d_out, lse, delta, problem, queue.Work, with_sums=dq is not None)
    tensors = ((q, ROWS), (k, BLOCK_N), (v, BLOCK_N), (d_out, ROWS), (dk, ROWS), (dv, ROWS))
    sums = space.sums
    arguments = (
        *(copies.describe(tensor, block.value) for tensor, block in tensors),
        copies.describe_numbers(space.rows, 128),
        None if sums is None else Descriptor(sums, sums.shape, sums.stride(), [16, 256], _PIECE_LAYOUT.value),
        *(space.head_blocks, problem.scale, *group, *queue, *masks.rule(problem, mirrored=True)),
    )
    launch(_hopper_backward, programs, q, arguments, tiles.padded(q.shape[-1]), registers=168)
    groups.finish(group, dk, dv)
    if dq is not None:
        workspace.finish(space, dq, problem)


# fmt: on
