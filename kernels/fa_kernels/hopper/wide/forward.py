"""The forward pass. Two consumers take 64 queries each through steps of 64 keys.

The products take twice as long here as at head dim 128, so there is time to find every step's maxima beside them.
But rescaling the sums holds the next product up. So a warp does that only when a maximum has risen by more than a
slack. A weight that stands out in its row is then still exactly 1, and adds no rounding error to the output.
"""

from typing import NamedTuple

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, tma, warpgroup_mma, warpgroup_mma_wait

from fa_kernels.hopper import copies, masks, pages, pipeline, ptx, schedule, scores, softmax
from fa_kernels.hopper.launch import kernel, launch
from fa_kernels.hopper.masks import Rule
from fa_kernels.hopper.pipeline import Pipeline
from fa_kernels.hopper.scores import ROWS
from fa_kernels.hopper.wide import products
from fa_kernels.problem import Problem, row_strides

_HALF = gl.constexpr(128)
_SLACK = gl.constexpr(1.5)  # in base 2: how far a score can be above the top before that is raised

# fmt: off


class Pipelines(NamedTuple):
    scheduler: schedule.Scheduler
    q: Pipeline  # an item for each consumer
    k: Pipeline
    v: Pipeline  # after each tile, it reserves a stage for each consumer


@gluon.jit
def _load(
    pipelines: Pipelines, Q: tma.tensor_descriptor, keys: pages.Source, values: pages.Source, rule: Rule,
    group: gl.tensor, PAGE: gl.constexpr,
) -> None:
    done = 0
    count = 0
    tile = schedule.receive(pipelines.scheduler, done)
    while tile.batch >= 0:
        lo, hi = masks.steps(tile, rule, 2 * ROWS, ROWS)
        head = tile.head // group
        for step in range(hi - 1, lo - 1, -1):
            pages.fetch(pipelines.k, count, keys, tile, head, step * ROWS, rule.before, PAGE)
            if step == hi - 1:
                for part in gl.static_range(2):
                    q_at = copies.place(Q, tile.batch, tile.start, tile.length, tile.head, tile.first + part * ROWS)
                    copies.fetch(pipelines.q, 2 * done + part, Q, q_at)
                if done > 0:  # only now, so that the queries do not wait for these stages
                    pipeline.reserve_two(pipelines.v, count + 2 * done - 2)
            if step == gl.minimum(hi - 1, lo + 1):
                schedule.request(pipelines.scheduler)
            pages.fetch(pipelines.v, count + 2 * done, values, tile, head, step * ROWS, rule.before, PAGE)
            count += 1
        done += 1
        tile = schedule.receive(pipelines.scheduler, done)
    if done > 0:
        pipeline.reserve_two(pipelines.v, count + 2 * done - 2)


@gluon.jit
def _multiply(
    held: gl.tensor, q: gl.shared_memory_descriptor, k: gl.shared_memory_descriptor, DIM: gl.constexpr
) -> gl.base_value:
    """Starts q @ k.T. The first half of q's dims are `held` in registers, since shared memory is at its limit."""
    part = scores.multiply(held, k.slice(0, _HALF, dim=1))
    rest_of_q, rest_of_k = q.slice(_HALF, DIM - _HALF, dim=1), k.slice(_HALF, DIM - _HALF, dim=1)
    return warpgroup_mma(rest_of_q, rest_of_k.permute((1, 0)), part, is_async=True)


@gluon.jit
def _consume(
    pipelines: Pipelines, Out: tma.tensor_descriptor, lse: softmax.Lse, rule: Rule, DIM: gl.constexpr,
    CONSUMER: gl.constexpr,
) -> None:
    BLOCK_V: gl.constexpr = Out.block_shape[-1]
    ptx.open_ballot(CONSUMER)
    done = 0
    count = 0  # of the keys; that of the values is ahead by the reserved stages
    tile = schedule.receive(pipelines.scheduler, done)
    while tile.batch >= 0:
        tile_lo, tile_hi = masks.steps(tile, rule, 2 * ROWS, ROWS)
        lo, hi = masks.own_steps(tile, rule, tile_lo, tile_hi, CONSUMER, ROWS)
        seen, slope = masks.view(tile, rule, CONSUMER, ROWS), masks.slope(rule, tile.batch, tile.head)
        own, reserved = 2 * done + CONSUMER, 2 * done
        pipeline.skip(pipelines.k, count, hi < tile_hi)
        count += tile_hi - hi
        q = pipeline.wait(pipelines.q, own)
        held = scores.load_operand(q.slice(0, _HALF, dim=1), ROWS)
        s_coming = _multiply(held, q, pipeline.wait(pipelines.k, count), DIM)
        previous_output = count - (tile_hi - hi) + reserved - 2 + CONSUMER
        copies.release_reserved(pipelines.v, previous_output, done > 0)
        s = warpgroup_mma_wait(0, [s_coming])
        pipeline.release(pipelines.k, count)
        pipeline.release(pipelines.q, own, hi - 1 == lo)
        s = softmax.scored(s, hi - 1, seen, slope, rule)
        top = softmax.top_of(s, rule.gain)
        weights, total = softmax.weigh(s, top, rule.gain)
        p = scores.as_operand(weights, Out.dtype, BLOCK_V)
        acc = scores.zeros(BLOCK_V)
        pipeline.skip(pipelines.v, count + reserved - 1, hi < tile_hi)
        for step in range(hi - 2, lo - 1, -1):
            q = pipeline.item(pipelines.q, CONSUMER + ptx.zero_from(count))
            s_coming = _multiply(held, q, pipeline.wait(pipelines.k, count + 1), DIM)
            acc_coming = warpgroup_mma(p, pipeline.wait(pipelines.v, count + reserved), acc, is_async=True)
            s = warpgroup_mma_wait(1, [s_coming])
            pipeline.release(pipelines.k, count + 1)
            if step == lo:
                pipeline.release(pipelines.q, own)
            s = softmax.scored(s, step, seen, slope, rule)
            highest = gl.max(s, 1) * rule.gain
            has_risen = ptx.any_in_warp(highest, top + _SLACK, CONSUMER)
            top, shrink = softmax.raised(top, gl.where(has_risen, highest, top))
            weights, sums = softmax.weigh(s, top, rule.gain)
            total = total * scores.beside(shrink, total) + sums
            ptx.finish_first(total, CONSUMER)
            acc, p = warpgroup_mma_wait(0, [acc_coming, p])
            pipeline.release(pipelines.v, count + reserved)
            if has_risen:
                acc *= scores.beside(shrink, acc)
            p = scores.as_operand(weights, Out.dtype, BLOCK_V)
            count += 1
        acc_coming = warpgroup_mma(p, pipeline.wait(pipelines.v, count + reserved), acc, is_async=True)
        factor = softmax.finish(lse, tile, top, total, CONSUMER)
        acc, p = warpgroup_mma_wait(0, [acc_coming, p])
        pipeline.release(pipelines.v, count + reserved)
        count += 1
        pipeline.skip(pipelines.k, count, lo > tile_lo)
        pipeline.skip(pipelines.v, count + reserved, lo > tile_lo)
        count += lo - tile_lo
        at = copies.place(Out, tile.batch, tile.start, tile.length, tile.head, tile.first + CONSUMER * ROWS)
        copies.put(pipeline.wait(pipelines.v, count + reserved + CONSUMER), acc * scores.beside(factor, acc), Out, at)
        done += 1
        tile = schedule.receive(pipelines.scheduler, done)
    tma.store_wait(0)


@kernel
def _wide_forward(
    Q: tma.tensor_descriptor, Out: tma.tensor_descriptor,
    K: tma.tensor_descriptor, KTable: gl.tensor, k_table_batch: gl.tensor, k_page_rows: gl.tensor,
    V: tma.tensor_descriptor, VTable: gl.tensor, v_table_batch: gl.tensor, v_page_rows: gl.tensor,
    Lse: gl.tensor, lse_batch: gl.tensor, lse_head: gl.tensor, Sinks: gl.tensor, group: gl.tensor,
    Work: gl.tensor, count: gl.tensor, section: gl.tensor, last_section: gl.tensor, dynamic: gl.tensor,
    heads: gl.tensor, Cu: gl.tensor, length: gl.tensor, OtherCu: gl.tensor, other_length: gl.tensor,
    before: gl.tensor, after: gl.tensor, gain: gl.tensor, cap_gain: gl.tensor, Slopes: gl.tensor,
    slopes_batch: gl.tensor, DIM: gl.constexpr, PAGE: gl.constexpr,
) -> None:
    HAS_NARROW_VALUES: gl.constexpr = Out.block_shape[-1] == 128
    pipelines = Pipelines(
        schedule.make_scheduler(3),
        pipeline.make(copies.room(Q, 2), 1),
        pipeline.make(copies.room(Q, 3 if HAS_NARROW_VALUES else 2), 2),
        pipeline.make(copies.room(Out, 4 if HAS_NARROW_VALUES else 3), 2),
    )
    lse = softmax.Lse(Lse, lse_batch, lse_head, Sinks)
    keys = pages.Source(K, KTable, k_table_batch, k_page_rows)
    values = pages.Source(V, VTable, v_table_batch, v_page_rows)
    rule = Rule(before, after, gain, cap_gain, Slopes, slopes_batch)
    queue = schedule.WorkQueue(Work, count, section, last_section, dynamic, heads, Cu, length, OtherCu, other_length)
    fence_async_shared()
    gl.warp_specialize([
        (_consume, (pipelines, Out, lse, rule, DIM, 0)),
        (_consume, (pipelines, Out, lse, rule, DIM, 1)),
        (_load, (pipelines, Q, keys, values, rule, group, PAGE)),
        (schedule.produce_tiles, (pipelines.scheduler, queue, 2 * ROWS, False, PAGE)),
    ], [4, 1, 1], [240, 24, 24])


# fmt: on


def forward(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, problem: Problem, out: torch.Tensor, lse: torch.Tensor
) -> None:
    programs, queue = schedule.arguments(q, problem, 2 * ROWS.value, by_keys=False)
    arguments = (
        *(copies.describe(q, ROWS.value), copies.describe(out, ROWS.value)),
        *(*pages.source(k, problem, ROWS.value), *pages.source(v, problem, ROWS.value)),
        *(lse, *row_strides(lse), problem.sinks, q.shape[-2] // k.shape[-2]),
        *(*queue, *masks.rule(problem, mirrored=False)),
    )
    launch(_wide_forward, programs, q, arguments, products.width(q), pages.size(k, problem), registers=168)
