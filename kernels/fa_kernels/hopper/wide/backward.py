"""The backward pass: a kernel for dK and dV, and then one for dQ. Each output has one writer, so it is deterministic.

A consumer has room for the sums of one gradient. So both take the same 64 keys, on transposed scores: the first
makes the weights and dV, and hands the weights to the second, which makes the scores' gradients and dK.
"""

from typing import NamedTuple

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, mbarrier, tma, warpgroup_mma_wait

from fa_kernels.hopper import copies, groups, masks, pipeline, ptx, releases, schedule, scores, workspace
from fa_kernels.hopper.groups import Groups
from fa_kernels.hopper.launch import kernel, launch
from fa_kernels.hopper.masks import Rule, View
from fa_kernels.hopper.pipeline import Pipeline
from fa_kernels.hopper.scores import ROWS
from fa_kernels.hopper.wide import products, queries
from fa_kernels.problem import Problem

_FOR_DV, _FOR_DK = gl.constexpr(0), gl.constexpr(1)
_FULL, _EMPTY = gl.constexpr(8), gl.constexpr(10)  # the signals for the first stage of weights; the second has the next

# fmt: off


class Pipelines(NamedTuple):
    scheduler: schedule.Scheduler
    own: Pipeline  # the keys for the first consumer, and the values for the second
    stream: Pipeline  # a step's queries and dO; after each tile, it reserves a stage for each consumer
    numbers: gl.shared_memory_descriptor  # the log-sum-exp beside the queries, and rowsum(dO * O) beside dO
    weights: gl.shared_memory_descriptor  # two stages


@gluon.jit
def _item(steps: gl.tensor, IS_D_OUT: gl.constexpr) -> gl.tensor:
    """The count in the stream. Queries come first and stay longest, so they take the stage that dO had before."""
    return 2 * steps + ((steps >> 1 & 1) ^ IS_D_OUT)


@gluon.jit
def _reserve(pipelines: Pipelines, steps: gl.tensor) -> None:
    pipeline.reserve(pipelines.stream, _item(steps, 0))
    pipeline.reserve(pipelines.stream, _item(steps, 1))


@gluon.jit
def _fetch(
    pipelines: Pipelines, count: gl.tensor, Tensor: tma.tensor_descriptor, at: gl.tuple, Rows: tma.tensor_descriptor,
    numbers_at: gl.tensor,
) -> None:
    room, full = pipeline.acquire(pipelines.stream, count)
    mbarrier.expect(full, Tensor.block_type.nbytes + Rows.block_type.nbytes)
    releases.load(Tensor, at, full, copies.fitted(room, Tensor))
    releases.load(Rows, [numbers_at], full, pipelines.numbers.index(pipeline.stage(pipelines.stream, count)))


@gluon.jit
def _load(
    pipelines: Pipelines, Q: tma.tensor_descriptor, K: tma.tensor_descriptor, V: tma.tensor_descriptor,
    DOut: tma.tensor_descriptor, Rows: tma.tensor_descriptor, rule: Rule, group: Groups, head_blocks: gl.tensor,
) -> None:
    VARIED: gl.constexpr = len(Q.block_shape) == 5
    RESERVES: gl.constexpr = group.Parts is None
    done = 0
    steps = 0
    tile = schedule.receive(pipelines.scheduler, done)
    while tile.batch >= 0:
        lo, hi = masks.steps(tile, rule, ROWS, ROWS)
        kv_head, first_head, past_head = groups.heads(group, tile)
        own = copies.place(K, tile.batch, tile.start, tile.length, kv_head, tile.first)
        copies.fetch(pipelines.own, 2 * done + _FOR_DV, K, own)
        copies.fetch(pipelines.own, 2 * done + _FOR_DK, V, own)
        block = workspace.first_block(tile.batch, tile.other_start, tile.other_length, ROWS, VARIED)
        for head in range(first_head, past_head):
            for step in range(lo, hi):
                at = copies.place(Q, tile.batch, tile.other_start, tile.other_length, head, step * ROWS)
                numbers_at = (head * head_blocks + block + step) * 128
                _fetch(pipelines, _item(steps, 0), Q, at, Rows, numbers_at)
                _fetch(pipelines, _item(steps, 1), DOut, at, Rows, numbers_at + 64)
                steps += 1
        schedule.request(pipelines.scheduler)
        if RESERVES:
            _reserve(pipelines, steps)
            steps += 1
        done += 1
        tile = schedule.receive(pipelines.scheduler, done)


@gluon.jit
def _numbers(pipelines: Pipelines, count: gl.tensor) -> gl.tensor:
    by_query: gl.constexpr = gl.SliceLayout(0, scores.product_layout(ROWS))
    return pipelines.numbers.index(pipeline.stage(pipelines.stream, count)).load(by_query)[None, :]


@gluon.jit
def _make_weights(
    pipelines: Pipelines, raw: gl.tensor, rule: Rule, seen: View, slope: gl.tensor, step: gl.tensor, steps: gl.tensor,
    handed: gl.tensor,
) -> gl.tensor:
    capped = masks.capped(raw, rule)
    s = masks.applied(capped, step, seen, slope, rule, True)
    weights = gl.exp2(s * rule.gain - _numbers(pipelines, _item(steps, 0)))
    stage = handed & 1
    ptx.await_signal(_EMPTY + stage)
    if rule.cap_gain is None:
        pipelines.weights.index(stage).store(weights)
    else:
        pipelines.weights.index(stage).store(weights * (1.0 - capped * capped))
    return weights


@gluon.jit
def _make_score_gradients(pipelines: Pipelines, raw: gl.tensor, steps: gl.tensor, handed: gl.tensor) -> gl.tensor:
    centred = raw - _numbers(pipelines, _item(steps, 1))
    stage = handed & 1
    ptx.await_signal(_FULL + stage)
    weights = pipelines.weights.index(stage).load(raw.type.layout)
    return weights * centred


@gluon.jit
def _consume(
    pipelines: Pipelines, Target: tma.tensor_descriptor, scale: gl.tensor, rule: Rule, group: Groups,
    DEPTH: gl.constexpr, WIDTH: gl.constexpr, CONSUMER: gl.constexpr,
) -> None:
    """Its first product runs over DEPTH dims, and its gradient has WIDTH."""
    VARIED: gl.constexpr = len(Target.block_shape) == 5
    RESERVES: gl.constexpr = group.Parts is None
    if CONSUMER == _FOR_DK:
        ptx.signal(_EMPTY)
        ptx.signal(_EMPTY + 1)
    done = 0
    steps = 0
    tile = schedule.receive(pipelines.scheduler, done)
    while tile.batch >= 0:
        lo, hi = masks.steps(tile, rule, ROWS, ROWS)
        seen = masks.view(tile, rule, 0, ROWS)
        _, head, past_head = groups.heads(group, tile)
        own = 2 * done + CONSUMER
        pipeline.wait(pipelines.own, own)
        sums = products.zeros(WIDTH)
        step = lo
        slope = masks.slope(rule, tile.batch, head)
        for remaining in range((past_head - head) * (hi - lo) - 1, -1, -1):
            first, second = _item(steps, CONSUMER), _item(steps, 1 - CONSUMER)
            mine = pipelines.own.items.index(CONSUMER + ptx.zero_from(steps))
            raw = warpgroup_mma_wait(0, [products.multiply(mine, pipeline.wait(pipelines.stream, first), DEPTH)])
            pipeline.release(pipelines.own, own, remaining == 0)
            handed = steps - done if RESERVES else steps
            if CONSUMER == _FOR_DV:
                factors = _make_weights(pipelines, raw, rule, seen, slope, step, steps, handed)
            else:
                factors = _make_score_gradients(pipelines, raw, steps, handed)
            pipeline.release(pipelines.stream, first)
            left = factors.to(Target.dtype)
            coming = products.start_adding(sums, left, pipeline.wait(pipelines.stream, second))
            # The weights were stored or loaded above. If the signal follows at once, racecheck reports a false race.
            ptx.signal((_FULL if CONSUMER == _FOR_DV else _EMPTY) + (handed & 1))
            sums = products.added(coming)
            pipeline.release(pipelines.stream, second)
            steps += 1
            head, step = groups.advance(head, step, lo, hi)
            slope = masks.slope(rule, tile.batch, gl.minimum(head, past_head - 1))
        factor = scale if CONSUMER == _FOR_DK else 1.0
        if RESERVES:
            at = copies.place(Target, tile.batch, tile.start, tile.length, tile.head, tile.first)
            products.put(pipeline.wait(pipelines.stream, _item(steps, CONSUMER)), sums, factor, Target, at)
            copies.release_reserved(pipelines.stream, _item(steps, CONSUMER))
            steps += 1
        else:
            for part in gl.static_range(len(sums)):
                groups.store(group, tile, tile.first, sums[part] * factor, 128 * part, 256, CONSUMER == _FOR_DV, VARIED)
        done += 1
        tile = schedule.receive(pipelines.scheduler, done)
    if CONSUMER == _FOR_DV:  # leaves the barriers as they were
        ptx.await_signal(_EMPTY)
        ptx.await_signal(_EMPTY + 1)


@kernel
def _wide_key_gradients(
    Q: tma.tensor_descriptor, K: tma.tensor_descriptor, V: tma.tensor_descriptor, DOut: tma.tensor_descriptor,
    DK: tma.tensor_descriptor, DV: tma.tensor_descriptor, Rows: tma.tensor_descriptor,
    head_blocks: gl.tensor, scale: gl.tensor,
    size: gl.tensor, shares: gl.tensor, kv_heads: gl.tensor, Parts: gl.base_value,
    Work: gl.tensor, count: gl.tensor, section: gl.tensor, last_section: gl.tensor, dynamic: gl.tensor,
    heads: gl.tensor, Cu: gl.tensor, length: gl.tensor, OtherCu: gl.tensor, other_length: gl.tensor,
    before: gl.tensor, after: gl.tensor, gain: gl.tensor, cap_gain: gl.tensor, Slopes: gl.tensor,
    slopes_batch: gl.tensor, DIM: gl.constexpr, DIM_V: gl.constexpr,
) -> None:
    pipelines = Pipelines(
        schedule.make_scheduler(3),
        pipeline.make(copies.room(K, 2), 1),
        pipeline.make(copies.room(Q, 4), 2),
        gl.allocate_shared_memory(gl.float32, [4, ROWS], Rows.layout),
        gl.allocate_shared_memory(gl.float32, [2, ROWS, ROWS], gl.SwizzledSharedLayout(8, 1, 8, [1, 0])),
    )
    rule = Rule(before, after, gain, cap_gain, Slopes, slopes_batch)
    group = Groups(size, shares, kv_heads, Parts)
    queue = schedule.WorkQueue(Work, count, section, last_section, dynamic, heads, Cu, length, OtherCu, other_length)
    fence_async_shared()
    gl.warp_specialize([
        (_consume, (pipelines, DV, scale, rule, group, DIM, DIM_V, _FOR_DV)),
        (_consume, (pipelines, DK, scale, rule, group, DIM_V, DIM, _FOR_DK)),
        (_load, (pipelines, Q, K, V, DOut, Rows, rule, group, head_blocks)),
        (schedule.produce_tiles, (pipelines.scheduler, queue, ROWS, True, 0)),
    ], [4, 1, 1], [232, 40, 40])


def backward(
    d_out: torch.Tensor, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor, lse: torch.Tensor,
    delta: torch.Tensor, problem: Problem, dq: torch.Tensor, dk: torch.Tensor, dv: torch.Tensor,
) -> None:
    group = groups.plan(q, k, problem, ROWS.value)
    programs, queue = schedule.arguments(k, problem, ROWS.value, by_keys=True, shares=group.shares)
    space = workspace.prepare(out, d_out, lse, delta, problem, queue.Work, with_sums=False)
    arguments = (
        *(copies.describe(tensor, ROWS.value) for tensor in (q, k, v, d_out, dk, dv)),
        copies.describe_numbers(space.rows, ROWS.value),
        *(space.head_blocks, problem.scale, *group, *queue, *masks.rule(problem, mirrored=True)),
    )
    launch(_wide_key_gradients, programs, q, arguments, products.width(q), products.width(v), registers=168)
    groups.finish(group, dk, dv)
    queries.run(q, k, v, d_out, dq, space, problem)


# fmt: on
