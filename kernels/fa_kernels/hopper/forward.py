"""The forward pass. One warp deals tiles of queries, one loads, and consumers of four warps take 64 queries each.

A consumer starts the next scores and the last weights' product with V together, and takes the softmax while
that product runs. It does so across the end of a tile too.

While the scores are flat, a step subtracts the rows' maxima of earlier steps, and needs neither a maximum nor a
rescaling. But a weight that stands out in its row must be exactly 1, or its rounding to 16 bits shows in the output.
So a step whose sums jump is mended afterwards, and the next ones find their maxima first, as in the usual softmax.

At head dim 64 the exponentials take as long as the products. Two consumers then take turns at them.
"""

from typing import NamedTuple

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, tma, warpgroup_mma, warpgroup_mma_wait

from fa_kernels import device, hopper, replay, tiles
from fa_kernels.hopper import copies, masks, ptx, rings, schedule, scores, softmax
from fa_kernels.hopper.launch import kernel, launch
from fa_kernels.hopper.masks import Rule
from fa_kernels.hopper.rings import Ring
from fa_kernels.hopper.scores import ROWS
from fa_kernels.problem import Problem, row_strides, rows_like

BLOCK_N = gl.constexpr(128)
_CAREFUL_STEPS = gl.constexpr(3)  # after each jump
_LARGEST_SUM = gl.constexpr(2.0**60)  # above it, a weight may have overflowed

# fmt: off


class Queues(NamedTuple):
    mail: schedule.Mail
    q: Ring  # an item for each consumer
    k: Ring
    v: Ring


class Results(NamedTuple):
    staging: gl.shared_memory_descriptor  # an item for each consumer
    Out: tma.tensor_descriptor
    lse: softmax.Lse


@gluon.jit
def _load(
    queues: Queues, Q: tma.tensor_descriptor, K: tma.tensor_descriptor, V: tma.tensor_descriptor, rule: Rule,
    group: gl.tensor, CONSUMERS: gl.constexpr,
) -> None:
    done = 0
    count = 0
    tile = schedule.receive(queues.mail, done)
    while tile.batch >= 0:
        lo, hi = masks.steps(tile, rule, ROWS * CONSUMERS, BLOCK_N)
        for part in gl.static_range(CONSUMERS):
            q_at = copies.place(Q, tile.batch, tile.start, tile.length, tile.head, tile.first + part * ROWS)
            copies.fetch(queues.q, done * CONSUMERS + part, Q, q_at)
        head = tile.head // group
        for step in range(hi - 1, lo - 1, -1):
            if step == gl.minimum(hi - 1, lo + 2):
                schedule.ask(queues.mail)
            at = copies.place(K, tile.batch, tile.other_start, tile.other_length, head, step * BLOCK_N)
            copies.fetch(queues.k, count, K, at)
            copies.refill(queues.v, count, V, at)
            count += 1
        done += 1
        tile = schedule.receive(queues.mail, done)


@gluon.jit
def _weigh_in_turn(
    s: gl.tensor, top: gl.tensor, gain: gl.tensor, TAKES_TURNS: gl.constexpr, CONSUMER: gl.constexpr
) -> tuple[gl.tensor, gl.tensor]:
    exponents = s * gain - top[:, None]
    if TAKES_TURNS:
        ptx.await_turn(CONSUMER)
    weights = gl.exp2(exponents)
    sums = scores.thread_sums(weights)
    if TAKES_TURNS:
        ptx.give_turn(1 - CONSUMER, sums)
    return weights, sums


@gluon.jit
def _consume(queues: Queues, results: Results, rule: Rule, CONSUMER: gl.constexpr) -> None:
    CONSUMERS: gl.constexpr = results.staging.shape[0]
    BLOCK_D: gl.constexpr = results.staging.shape[2]
    DTYPE: gl.constexpr = results.staging.dtype
    HOLDS_Q: gl.constexpr = CONSUMERS == 2  # three have no registers to spare
    TAKES_TURNS: gl.constexpr = CONSUMERS == 2 and BLOCK_D == 64
    ptx.open_ballot(CONSUMER)
    done = 0
    count = 0
    tile = schedule.receive(queues.mail, done)
    if tile.batch >= 0:
        lo, hi = masks.steps(tile, rule, ROWS * CONSUMERS, BLOCK_N)
        seen, slope = masks.view(tile, rule, CONSUMER, BLOCK_N), masks.slope(rule, tile.batch, tile.head)
        s = warpgroup_mma_wait(0, [scores.multiply(rings.take(queues.q, done + CONSUMER), rings.take(queues.k, count))])
        rings.release(queues.k, count)
        s = softmax.scored(s, hi - 1, seen, slope, rule)
        top = softmax.top_of(s, rule.gain)
        weights, total = softmax.weigh(s, top, rule.gain)
        if TAKES_TURNS and CONSUMER == 1:
            ptx.give_turn(0, total)

        while tile.batch >= 0:
            p = scores.as_operand(weights, DTYPE, BLOCK_D)
            acc = scores.zeros(BLOCK_D)
            own = done * CONSUMERS + CONSUMER
            q = rings.item(queues.q, own)
            if HOLDS_Q:
                q = scores.load_operand(q, BLOCK_N)
                rings.release(queues.q, own)
            careful_to = hi
            for step in range(hi - 2, lo - 1, -1):
                k = rings.take(queues.k, count + 1)
                s_coming = scores.multiply(q, k)
                acc_coming = warpgroup_mma(p, rings.take(queues.v, count), acc, is_async=True)
                limit = softmax.flat_limit(total, hi - 1 - step)
                at_edge = (step < seen.clear_lo) | (step + 1 >= seen.clear_hi)  # masked, or after such a step
                is_careful = at_edge | (step >= careful_to)
                s = masks.tilted(masks.capped(warpgroup_mma_wait(1, [s_coming]), rule), step, seen, slope, rule)
                shrink = gl.full_like(top, 1.0)
                if is_careful:
                    s = masks.hidden(s, step, seen, rule, False)
                    top, shrink = softmax.raised(top, gl.max(s, 1) * rule.gain)
                    limit *= scores.beside(shrink, limit)
                weights, sums = _weigh_in_turn(s, top, rule.gain, TAKES_TURNS, CONSUMER)
                has_jumped = ptx.any_above(sums, limit, CONSUMER)
                acc, p = warpgroup_mma_wait(0, [acc_coming, p])
                if is_careful | has_jumped:
                    if not is_careful:
                        if ptx.any_above(sums, _LARGEST_SUM, CONSUMER):
                            s = masks.capped(warpgroup_mma_wait(0, [scores.multiply(q, k)]), rule)
                            s = masks.tilted(s, step + ptx.zero_from(count), seen, slope, rule)
                            top, shrink = softmax.raised(top, gl.max(s, 1) * rule.gain)
                            weights, sums = softmax.weigh(s, top, rule.gain)
                        else:
                            top, shrink = softmax.raised(top, top + ptx.log2(scores.largest(weights)))
                            weights *= shrink[:, None]
                            sums *= scores.beside(shrink, sums)
                    total *= scores.beside(shrink, total)
                    acc *= scores.beside(shrink, acc)
                    careful_to = gl.where(has_jumped & (not at_edge), step - _CAREFUL_STEPS, careful_to)
                rings.release(queues.k, count + 1)
                total += sums
                p = scores.as_operand(weights, DTYPE, BLOCK_D)
                count += 1
            if not HOLDS_Q:
                rings.release(queues.q, own)

            # After the last tile, the next scores are of whatever lies there. A branch would make products wait.
            done += 1
            following = schedule.receive(queues.mail, done)
            more = following.batch >= 0
            next_q, next_k = rings.take(queues.q, own + CONSUMERS, more), rings.take(queues.k, count + 1, more)
            s_coming = scores.multiply(next_q, next_k)
            acc_coming = warpgroup_mma(p, rings.take(queues.v, count), acc, is_async=True)
            lo, hi = masks.steps(following, rule, ROWS * CONSUMERS, BLOCK_N)
            seen = masks.view(following, rule, CONSUMER, BLOCK_N)
            slope = masks.slope(rule, following.batch, following.head)
            factor = softmax.finish(results.lse, tile, top, total, CONSUMER)
            s = warpgroup_mma_wait(1, [s_coming])
            s = softmax.scored(s, hi - 1, seen, slope, rule)
            top = softmax.top_of(s, rule.gain)
            weights, total = softmax.weigh(s, top, rule.gain)
            ptx.any_above(total, 0.0, CONSUMER)  # only keeps ptxas from waiting before the softmax
            acc, p = warpgroup_mma_wait(0, [acc_coming, p])
            rings.release(queues.k, count + 1, more)
            at = copies.place(results.Out, tile.batch, tile.start, tile.length, tile.head, tile.first + CONSUMER * ROWS)
            copies.put(results.staging.index(CONSUMER), acc * scores.beside(factor, acc), results.Out, at)
            tile = following
            count += 1
        if TAKES_TURNS and CONSUMER == 0:
            ptx.await_turn(0)  # leaves the barrier as it was
        tma.store_wait(0)


@kernel
def _hopper_forward(
    Q: tma.tensor_descriptor, K: tma.tensor_descriptor, V: tma.tensor_descriptor, Out: tma.tensor_descriptor,
    Lse: gl.tensor, lse_batch: gl.tensor, lse_head: gl.tensor, group: gl.tensor,
    Work: gl.tensor, count: gl.tensor, section: gl.tensor, last_section: gl.tensor, draws: gl.tensor, heads: gl.tensor,
    Cu: gl.tensor, length: gl.tensor, OtherCu: gl.tensor, other_length: gl.tensor,
    before: gl.tensor, after: gl.tensor, gain: gl.tensor, cap_gain: gl.tensor, Slopes: gl.tensor,
    slopes_batch: gl.tensor, BLOCK_D: gl.constexpr, CONSUMERS: gl.constexpr,
) -> None:
    NARROW: gl.constexpr = BLOCK_D == 64
    queues = Queues(
        schedule.mailbox(CONSUMERS + 1),
        rings.ring(copies.room(Q, CONSUMERS * (2 if NARROW else 1)), 1),
        rings.ring(copies.room(K, 4 if NARROW else 2), CONSUMERS),
        rings.ring(copies.room(V, 5 if NARROW else 3), CONSUMERS),
    )
    results = Results(copies.room(Out, CONSUMERS), Out, softmax.Lse(Lse, lse_batch, lse_head))
    rule = Rule(before, after, gain, cap_gain, Slopes, slopes_batch)
    deck = schedule.Deck(Work, count, section, last_section, draws, heads, Cu, length, OtherCu, other_length)
    fence_async_shared()
    if CONSUMERS == 2:
        gl.warp_specialize([
            (_consume, (queues, results, rule, 0)),
            (_consume, (queues, results, rule, 1)),
            (_load, (queues, Q, K, V, rule, group, CONSUMERS)),
            (schedule.deal, (queues.mail, deck, ROWS * CONSUMERS, False)),
        ], [4, 1, 1], [232, 40, 40])
    else:
        gl.warp_specialize([
            (_consume, (queues, results, rule, 0)),
            (_consume, (queues, results, rule, 1)),
            (_consume, (queues, results, rule, 2)),
            (_load, (queues, Q, K, V, rule, group, CONSUMERS)),
            (schedule.deal, (queues.mail, deck, ROWS * CONSUMERS, False)),
        ], [4, 4, 1, 1], [160, 160, 32, 32])


# fmt: on


def forward(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, problem: Problem) -> tuple[torch.Tensor, torch.Tensor]:
    out, lse = replay.made(q.new_empty(q.shape)), replay.made(rows_like(q))
    consumers = hopper.consumers(q.shape, problem, device.gpu_of(q.device).processors)
    programs, deck = schedule.arguments(q, problem, consumers * ROWS.value, by_keys=False)
    arguments = (
        *(copies.describe(q, ROWS.value), copies.describe(k, BLOCK_N.value), copies.describe(v, BLOCK_N.value)),
        *(copies.describe(out, ROWS.value), lse, *row_strides(lse), q.shape[-2] // k.shape[-2]),
        *(*deck, *masks.rule(problem, mirrored=False)),
    )
    share = 168 if consumers == 2 else 128  # of the registers at the start; the warps then trade them
    launch(_hopper_forward, programs, q, arguments, tiles.padded(q.shape[-1]), consumers, registers=share)
    return out, lse
