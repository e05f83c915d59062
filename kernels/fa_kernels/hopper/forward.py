"""The forward pass. One warp schedules tiles of queries, one loads, and two consumers of four warps take 64 each.

A consumer's step has two halves. In the first it takes the exponentials of one block of scores, while the tensor cores
make the next block. In the second it finds that block's maxima, while they multiply the weights with V. It goes on
like that across the end of a tile. The consumers take turns at the first half, so they seldom want the same unit.

Every step finds the exact maxima. With those of an earlier step it would be faster, but a weight that stands out
in its row must be exactly 1, or its rounding to 16 bits shows in the output.
"""

from typing import NamedTuple

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, tma, warpgroup_mma, warpgroup_mma_wait

from fa_kernels import tiles
from fa_kernels.hopper import copies, masks, pages, pipeline, ptx, schedule, scores, softmax
from fa_kernels.hopper.launch import kernel, launch
from fa_kernels.hopper.masks import Rule
from fa_kernels.hopper.pipeline import Pipeline
from fa_kernels.hopper.scores import ROWS
from fa_kernels.problem import Problem, row_strides

BLOCK_N = gl.constexpr(128)

# fmt: off


class Pipelines(NamedTuple):
    scheduler: schedule.Scheduler
    q: Pipeline  # an item for each consumer
    k: Pipeline
    v: Pipeline


class Results(NamedTuple):
    staging: gl.shared_memory_descriptor  # an item for each consumer
    Out: tma.tensor_descriptor
    lse: softmax.Lse


@gluon.jit
def _load(
    pipelines: Pipelines, Q: tma.tensor_descriptor, keys: pages.Source, values: pages.Source, rule: Rule,
    group: gl.tensor, PAGE: gl.constexpr, LOADS_KEYS: gl.constexpr, LOADS_VALUES: gl.constexpr,
) -> None:
    """Small pages take many copies, so two warps then share the work."""
    done = 0
    count = 0
    tile = schedule.receive(pipelines.scheduler, done)
    while tile.batch >= 0:
        lo, hi = masks.steps(tile, rule, 2 * ROWS, BLOCK_N)
        if LOADS_KEYS:
            for part in gl.static_range(2):
                q_at = copies.place(Q, tile.batch, tile.start, tile.length, tile.head, tile.first + part * ROWS)
                copies.fetch(pipelines.q, 2 * done + part, Q, q_at)
        head = tile.head // group
        for step in range(hi - 1, lo - 1, -1):
            if LOADS_KEYS:
                if step == gl.minimum(hi - 1, lo + 2):
                    schedule.request(pipelines.scheduler)
                pages.fetch(pipelines.k, count, keys, tile, head, step * BLOCK_N, rule.before, PAGE)
            if LOADS_VALUES:
                pages.fetch(pipelines.v, count, values, tile, head, step * BLOCK_N, rule.before, PAGE)
            count += 1
        done += 1
        tile = schedule.receive(pipelines.scheduler, done)


@gluon.jit
def _weigh(
    exponents: gl.tensor, acc: gl.tensor, shrink: gl.tensor, DTYPE: gl.constexpr, GIVES_TURN: gl.constexpr,
    CONSUMER: gl.constexpr,
) -> tuple[gl.tensor, gl.tensor, gl.tensor]:
    """The weights and their sums. `acc` is rescaled here too, where the exponentials leave time for it."""
    weights = gl.exp2(exponents)
    sums = scores.thread_sums(weights)
    if GIVES_TURN:
        ptx.give_turn(1 - CONSUMER, sums)
    acc *= scores.beside(ptx.not_sooner(shrink), acc)
    return scores.as_operand(weights, DTYPE, acc.shape[1]), sums, acc


@gluon.jit
def _consume(pipelines: Pipelines, results: Results, rule: Rule, CONSUMER: gl.constexpr) -> None:
    BLOCK_D: gl.constexpr = results.staging.shape[2]
    DTYPE: gl.constexpr = results.staging.dtype
    HOLDS_Q: gl.constexpr = BLOCK_D == 64  # at 128 there are no registers to spare
    done = 0
    count = 0
    tile = schedule.receive(pipelines.scheduler, done)
    if tile.batch >= 0:
        lo, hi = masks.steps(tile, rule, 2 * ROWS, BLOCK_N)
        seen, slope = masks.view(tile, rule, CONSUMER, BLOCK_N), masks.slope(rule, tile.batch, tile.head)
        first_q = pipeline.wait(pipelines.q, done + CONSUMER)
        s = warpgroup_mma_wait(0, [scores.multiply(first_q, pipeline.wait(pipelines.k, count))])
        pipeline.release(pipelines.k, count)
        s = softmax.scored(s, hi - 1, seen, slope, rule)
        top = softmax.top_of(s, rule.gain)
        exponents = s * rule.gain - top[:, None]
        if CONSUMER == 1:
            ptx.give_turn(0, top)

        while tile.batch >= 0:
            acc, total = scores.zeros(BLOCK_D), gl.zeros_like(scores.thread_sums(exponents))
            shrink = gl.full_like(top, 1.0)
            own = 2 * done + CONSUMER
            q = pipeline.item(pipelines.q, own)
            if HOLDS_Q:
                q = scores.load_operand(q, BLOCK_N)
                pipeline.release(pipelines.q, own)
            for step in range(hi - 2, lo - 1, -1):
                k, v = pipeline.wait(pipelines.k, count + 1), pipeline.wait(pipelines.v, count)
                ptx.await_turn(CONSUMER)
                s_coming = scores.multiply(q, k)
                p, sums, acc = _weigh(exponents, acc, shrink, DTYPE, True, CONSUMER)
                total += sums
                acc_coming = warpgroup_mma(p, v, acc, is_async=True)
                s = softmax.scored(warpgroup_mma_wait(1, [s_coming]), step, seen, slope, rule)
                top, shrink = softmax.raised(top, gl.max(s, 1) * rule.gain)
                exponents = s * rule.gain - top[:, None]
                total *= scores.beside(shrink, total)
                ptx.finish_first(total, CONSUMER)
                acc, p = warpgroup_mma_wait(0, [acc_coming, p])
                pipeline.release(pipelines.k, count + 1)
                pipeline.release(pipelines.v, count)
                count += 1
            if not HOLDS_Q:
                pipeline.release(pipelines.q, own)

            # After the last tile, the next scores are of whatever lies there. A branch would make products wait.
            done += 1
            following = schedule.receive(pipelines.scheduler, done)
            more = following.batch >= 0
            q_next, k = pipeline.wait(pipelines.q, own + 2, more), pipeline.wait(pipelines.k, count + 1, more)
            v = pipeline.wait(pipelines.v, count)
            s_coming = scores.multiply(q_next, k)
            p, sums, acc = _weigh(exponents, acc, shrink, DTYPE, False, CONSUMER)
            total += sums
            acc_coming = warpgroup_mma(p, v, acc, is_async=True)
            lo, hi = masks.steps(following, rule, 2 * ROWS, BLOCK_N)
            seen = masks.view(following, rule, CONSUMER, BLOCK_N)
            slope = masks.slope(rule, following.batch, following.head)
            factor = softmax.finish(results.lse, tile, top, total, CONSUMER)
            s = softmax.scored(warpgroup_mma_wait(1, [s_coming]), hi - 1, seen, slope, rule)
            top = softmax.top_of(s, rule.gain)
            exponents = s * rule.gain - top[:, None]
            ptx.finish_first(top, CONSUMER)
            acc, p = warpgroup_mma_wait(0, [acc_coming, p])
            pipeline.release(pipelines.k, count + 1, more)
            pipeline.release(pipelines.v, count)
            at = copies.place(results.Out, tile.batch, tile.start, tile.length, tile.head, tile.first + CONSUMER * ROWS)
            copies.put(results.staging.index(CONSUMER), acc * scores.beside(factor, acc), results.Out, at)
            tile = following
            count += 1
        if CONSUMER == 0:
            ptx.await_turn(0)  # leaves the barrier as it was
        tma.store_wait(0)


@kernel
def _hopper_forward(
    Q: tma.tensor_descriptor, Out: tma.tensor_descriptor,
    K: tma.tensor_descriptor, KTable: gl.tensor, k_table_batch: gl.tensor, k_page_rows: gl.tensor,
    V: tma.tensor_descriptor, VTable: gl.tensor, v_table_batch: gl.tensor, v_page_rows: gl.tensor,
    Lse: gl.tensor, lse_batch: gl.tensor, lse_head: gl.tensor, Sinks: gl.tensor, group: gl.tensor,
    Work: gl.tensor, count: gl.tensor, section: gl.tensor, last_section: gl.tensor, dynamic: gl.tensor,
    heads: gl.tensor, Cu: gl.tensor, length: gl.tensor, OtherCu: gl.tensor, other_length: gl.tensor,
    before: gl.tensor, after: gl.tensor, gain: gl.tensor, cap_gain: gl.tensor, Slopes: gl.tensor,
    slopes_batch: gl.tensor, BLOCK_D: gl.constexpr, PAGE: gl.constexpr,
) -> None:
    NARROW: gl.constexpr = BLOCK_D == 64
    LOADERS: gl.constexpr = 1 if PAGE % 64 == 0 else 2
    pipelines = Pipelines(
        schedule.make_scheduler(2 + LOADERS),
        pipeline.make(copies.room(Q, 4), 1),
        pipeline.make(gl.allocate_shared_memory(K.dtype, [4 if NARROW else 2, BLOCK_N, BLOCK_D], copies.TILE), 2),
        pipeline.make(gl.allocate_shared_memory(V.dtype, [5 if NARROW else 2, BLOCK_N, BLOCK_D], copies.TILE), 2),
    )
    results = Results(copies.room(Out, 2), Out, softmax.Lse(Lse, lse_batch, lse_head, Sinks))
    keys = pages.Source(K, KTable, k_table_batch, k_page_rows)
    values = pages.Source(V, VTable, v_table_batch, v_page_rows)
    rule = Rule(before, after, gain, cap_gain, Slopes, slopes_batch)
    queue = schedule.WorkQueue(Work, count, section, last_section, dynamic, heads, Cu, length, OtherCu, other_length)
    fence_async_shared()
    if LOADERS == 1:
        gl.warp_specialize([
            (_consume, (pipelines, results, rule, 0)),
            (_consume, (pipelines, results, rule, 1)),
            (_load, (pipelines, Q, keys, values, rule, group, PAGE, True, True)),
            (schedule.produce_tiles, (pipelines.scheduler, queue, 2 * ROWS, False, PAGE)),
        ], [4, 1, 1], [240, 24, 24])
    else:
        gl.warp_specialize([
            (_consume, (pipelines, results, rule, 0)),
            (_consume, (pipelines, results, rule, 1)),
            (_load, (pipelines, Q, keys, values, rule, group, PAGE, True, False)),
            (_load, (pipelines, Q, keys, values, rule, group, PAGE, False, True)),
            (schedule.produce_tiles, (pipelines.scheduler, queue, 2 * ROWS, False, PAGE)),
        ], [4, 1, 1, 1], [240, 24, 24, 24])


# fmt: on


def forward(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, problem: Problem, out: torch.Tensor, lse: torch.Tensor
) -> None:
    programs, queue = schedule.arguments(q, problem, 2 * ROWS.value, by_keys=False)
    arguments = (
        *(copies.describe(q, ROWS.value), copies.describe(out, ROWS.value)),
        *(*pages.source(k, problem, BLOCK_N.value), *pages.source(v, problem, BLOCK_N.value)),
        *(lse, *row_strides(lse), problem.sinks, q.shape[-2] // k.shape[-2]),
        *(*queue, *masks.rule(problem, mirrored=False)),
    )
    launch(_hopper_forward, programs, q, arguments, tiles.padded(q.shape[-1]), pages.size(k, problem), registers=168)
