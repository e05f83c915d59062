"""dQ. Two consumers take 64 queries each through steps of 64 keys.

Their queries and dO take four tiles of shared memory. Values and keys pass in turns through the other three.
"""

from typing import NamedTuple

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, tma, warpgroup_mma_wait

from fa_kernels.hopper import copies, masks, pipeline, ptx, schedule, scores, workspace
from fa_kernels.hopper.launch import kernel, launch
from fa_kernels.hopper.masks import Rule
from fa_kernels.hopper.pipeline import Pipeline
from fa_kernels.hopper.scores import ROWS
from fa_kernels.hopper.wide import products
from fa_kernels.problem import Problem

# fmt: off


class Pipelines(NamedTuple):
    scheduler: schedule.Scheduler
    q: Pipeline  # an item for each consumer
    d_out: Pipeline  # the same
    stream: Pipeline  # a step's values and then its keys; after each tile, it reserves a stage for each consumer


@gluon.jit
def _load(
    pipelines: Pipelines, Q: tma.tensor_descriptor, K: tma.tensor_descriptor, V: tma.tensor_descriptor,
    DOut: tma.tensor_descriptor, rule: Rule, group: gl.tensor,
) -> None:
    done = 0
    count = 0
    tile = schedule.receive(pipelines.scheduler, done)
    while tile.batch >= 0:
        lo, hi = masks.steps(tile, rule, 2 * ROWS, ROWS)
        for part in gl.static_range(2):
            own = copies.place(Q, tile.batch, tile.start, tile.length, tile.head, tile.first + part * ROWS)
            copies.fetch(pipelines.d_out, 2 * done + part, DOut, own)
            copies.fetch(pipelines.q, 2 * done + part, Q, own)
        if done > 0:  # only now, so that the queries do not wait for these stages
            pipeline.reserve_two(pipelines.stream, count - 2)
        head = tile.head // group
        for step in range(hi - 1, lo - 1, -1):
            if step == lo:
                schedule.request(pipelines.scheduler)
            at = copies.place(K, tile.batch, tile.other_start, tile.other_length, head, step * ROWS)
            copies.fetch(pipelines.stream, count, V, at)
            copies.fetch(pipelines.stream, count + 1, K, at)
            count += 2
        count += 2
        done += 1
        tile = schedule.receive(pipelines.scheduler, done)
    if done > 0:
        pipeline.reserve_two(pipelines.stream, count - 2)


@gluon.jit
def _skip_step(pipelines: Pipelines, count: gl.tensor, steps: gl.tensor) -> gl.tensor:
    """`steps` is 0 or 1. Returns the new count."""
    pipeline.skip(pipelines.stream, count, steps > 0)
    pipeline.skip(pipelines.stream, count + 1, steps > 0)
    return count + 2 * steps


@gluon.jit
def _consume(
    pipelines: Pipelines, DQ: tma.tensor_descriptor, Rows: gl.tensor, head_blocks: gl.tensor, scale: gl.tensor,
    rule: Rule, DIM: gl.constexpr, DIM_V: gl.constexpr, CONSUMER: gl.constexpr,
) -> None:
    VARIED: gl.constexpr = len(DQ.block_shape) == 5
    done = 0
    count = 0
    tile = schedule.receive(pipelines.scheduler, done)
    while tile.batch >= 0:
        tile_lo, tile_hi = masks.steps(tile, rule, 2 * ROWS, ROWS)
        lo, hi = masks.own_steps(tile, rule, tile_lo, tile_hi, CONSUMER, ROWS)
        seen, slope = masks.view(tile, rule, CONSUMER, ROWS), masks.slope(rule, tile.batch, tile.head)
        first, own = tile.first + CONSUMER * ROWS, 2 * done + CONSUMER
        block = workspace.first_block(tile.batch, tile.start, tile.length, ROWS, VARIED) + first // ROWS
        numbers = Rows + (tile.head * head_blocks + block).to(gl.int64) * 128 + scores.rows(scores.zeros(ROWS))
        lse = gl.load(numbers, mask=first < tile.length, other=float("inf"))
        delta = gl.load(numbers + 64, mask=first < tile.length, other=0.0)
        count = _skip_step(pipelines, count, tile_hi - hi)
        pipeline.wait(pipelines.d_out, own)
        pipeline.wait(pipelines.q, own)
        dq = products.zeros(DIM)
        for step in range(hi - 1, lo - 1, -1):
            at = CONSUMER + ptx.zero_from(count)
            own_d_out = pipelines.d_out.items.index(at)
            dp_coming = products.multiply(own_d_out, pipeline.wait(pipelines.stream, count), DIM_V)
            k = pipeline.wait(pipelines.stream, count + 1)
            s_coming = products.multiply(pipelines.q.items.index(at), k, DIM)
            dp = warpgroup_mma_wait(2 if DIM == 192 else 1, [dp_coming])
            pipeline.release(pipelines.stream, count)
            pipeline.release(pipelines.d_out, own, step == lo)
            dp -= delta[:, None]
            capped = masks.capped(warpgroup_mma_wait(0, [s_coming]), rule)
            pipeline.release(pipelines.q, own, step == lo)
            weights = gl.exp2(masks.applied(capped, step, seen, slope, rule, False) * rule.gain - lse[:, None])
            if rule.cap_gain is not None:
                weights *= 1.0 - capped * capped
            dq = products.added(products.start_adding(dq, (weights * dp).to(DQ.dtype), k))
            pipeline.release(pipelines.stream, count + 1)
            count += 2
        count = _skip_step(pipelines, count, lo - tile_lo)
        place = copies.place(DQ, tile.batch, tile.start, tile.length, tile.head, first)
        products.put(pipeline.wait(pipelines.stream, count + CONSUMER), dq, scale, DQ, place)
        copies.release_reserved(pipelines.stream, count + CONSUMER)
        count += 2
        done += 1
        tile = schedule.receive(pipelines.scheduler, done)


@kernel
def _wide_query_gradient(
    Q: tma.tensor_descriptor, K: tma.tensor_descriptor, V: tma.tensor_descriptor, DOut: tma.tensor_descriptor,
    DQ: tma.tensor_descriptor, Rows: gl.tensor, head_blocks: gl.tensor, scale: gl.tensor, group: gl.tensor,
    Work: gl.tensor, count: gl.tensor, section: gl.tensor, last_section: gl.tensor, dynamic: gl.tensor,
    heads: gl.tensor, Cu: gl.tensor, length: gl.tensor, OtherCu: gl.tensor, other_length: gl.tensor,
    before: gl.tensor, after: gl.tensor, gain: gl.tensor, cap_gain: gl.tensor, Slopes: gl.tensor,
    slopes_batch: gl.tensor, DIM: gl.constexpr, DIM_V: gl.constexpr,
) -> None:
    pipelines = Pipelines(
        schedule.make_scheduler(3),
        pipeline.make(copies.room(Q, 2), 1),
        pipeline.make(copies.room(DOut, 2), 1),
        pipeline.make(copies.room(K, 4 if DIM_V == 128 else 3), 2),
    )
    rule = Rule(before, after, gain, cap_gain, Slopes, slopes_batch)
    queue = schedule.WorkQueue(Work, count, section, last_section, dynamic, heads, Cu, length, OtherCu, other_length)
    fence_async_shared()
    gl.warp_specialize([
        (_consume, (pipelines, DQ, Rows, head_blocks, scale, rule, DIM, DIM_V, 0)),
        (_consume, (pipelines, DQ, Rows, head_blocks, scale, rule, DIM, DIM_V, 1)),
        (_load, (pipelines, Q, K, V, DOut, rule, group)),
        (schedule.produce_tiles, (pipelines.scheduler, queue, 2 * ROWS, False, 0)),
    ], [4, 1, 1], [232, 40, 40])


def run(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, d_out: torch.Tensor, dq: torch.Tensor,
    space: workspace.Workspace, problem: Problem,
) -> None:
    programs, queue = schedule.arguments(q, problem, 2 * ROWS.value, by_keys=False)
    arguments = (
        *(copies.describe(tensor, ROWS.value) for tensor in (q, k, v, d_out, dq)),
        *(space.rows, space.head_blocks, problem.scale, q.shape[-2] // k.shape[-2]),
        *(*queue, *masks.rule(problem, mirrored=False)),
    )
    launch(_wide_query_gradient, programs, q, arguments, products.width(q), products.width(v), registers=168)


# fmt: on
