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

from fa_kernels import replay
from fa_kernels.hopper import copies, masks, ptx, rings, schedule, scores, softmax
from fa_kernels.hopper.launch import kernel, launch
from fa_kernels.hopper.masks import Rule
from fa_kernels.hopper.rings import Ring
from fa_kernels.hopper.scores import ROWS
from fa_kernels.problem import Problem, row_strides, rows_like

_HALF = gl.constexpr(128)
_SLACK = gl.constexpr(1.5)  # in base 2: how far a score can be above the top before that is raised

# fmt: off


class Queues(NamedTuple):
    mail: schedule.Mail
    q: Ring  # an item for each consumer
    k: Ring
    v: Ring  # after each tile, it lends a slot to each consumer


@gluon.jit
def _load(
    queues: Queues, Q: tma.tensor_descriptor, K: tma.tensor_descriptor, V: tma.tensor_descriptor, rule: Rule,
    group: gl.tensor,
) -> None:
    done = 0
    count = 0
    tile = schedule.receive(queues.mail, done)
    while tile.batch >= 0:
        lo, hi = masks.steps(tile, rule, 2 * ROWS, ROWS)
        head = tile.head // group
        for step in range(hi - 1, lo - 1, -1):
            at = copies.place(K, tile.batch, tile.other_start, tile.other_length, head, step * ROWS)
            copies.fetch(queues.k, count, K, at)
            if step == hi - 1:
                for part in gl.static_range(2):
                    q_at = copies.place(Q, tile.batch, tile.start, tile.length, tile.head, tile.first + part * ROWS)
                    copies.fetch(queues.q, 2 * done + part, Q, q_at)
                if done > 0:  # only now, so that the queries do not wait for these slots
                    rings.lend_two(queues.v, count + 2 * done - 2)
            if step == gl.minimum(hi - 1, lo + 1):
                schedule.ask(queues.mail)
            copies.fetch(queues.v, count + 2 * done, V, at)
            count += 1
        done += 1
        tile = schedule.receive(queues.mail, done)
    if done > 0:
        rings.lend_two(queues.v, count + 2 * done - 2)


@gluon.jit
def _multiply(held: gl.tensor, q: gl.shared_memory_descriptor, k: gl.shared_memory_descriptor) -> gl.base_value:
    """Starts q @ k.T. The first half of q's dims are `held` in registers, since shared memory is at its limit."""
    part = scores.multiply(held, k.slice(0, _HALF, dim=1))
    rest_of_q, rest_of_k = q.slice(_HALF, _HALF, dim=1), k.slice(_HALF, _HALF, dim=1)
    return warpgroup_mma(rest_of_q, rest_of_k.permute((1, 0)), part, is_async=True)


@gluon.jit
def _consume(queues: Queues, Out: tma.tensor_descriptor, lse: softmax.Lse, rule: Rule, CONSUMER: gl.constexpr) -> None:
    ptx.open_ballot(CONSUMER)
    done = 0
    count = 0  # of the keys; that of the values is ahead by the lent slots
    tile = schedule.receive(queues.mail, done)
    while tile.batch >= 0:
        tile_lo, tile_hi = masks.steps(tile, rule, 2 * ROWS, ROWS)
        lo, hi = masks.own_steps(tile, rule, tile_lo, tile_hi, CONSUMER, ROWS)
        seen, slope = masks.view(tile, rule, CONSUMER, ROWS), masks.slope(rule, tile.batch, tile.head)
        own, lent = 2 * done + CONSUMER, 2 * done
        rings.skip(queues.k, count, hi < tile_hi)
        count += tile_hi - hi
        q = rings.take(queues.q, own)
        held = scores.load_operand(q.slice(0, _HALF, dim=1), ROWS)
        s_coming = _multiply(held, q, rings.take(queues.k, count))
        copies.give_back(queues.v, count - (tile_hi - hi) + lent - 2 + CONSUMER, done > 0)
        s = warpgroup_mma_wait(0, [s_coming])
        rings.release(queues.k, count)
        rings.release(queues.q, own, hi - 1 == lo)
        s = softmax.scored(s, hi - 1, seen, slope, rule)
        top = softmax.top_of(s, rule.gain)
        weights, total = softmax.weigh(s, top, rule.gain)
        p = scores.as_operand(weights, Out.dtype, 256)
        acc = scores.zeros(256)
        rings.skip(queues.v, count + lent - 1, hi < tile_hi)
        for step in range(hi - 2, lo - 1, -1):
            q = rings.item(queues.q, CONSUMER + ptx.zero_from(count))
            s_coming = _multiply(held, q, rings.take(queues.k, count + 1))
            acc_coming = warpgroup_mma(p, rings.take(queues.v, count + lent), acc, is_async=True)
            s = warpgroup_mma_wait(1, [s_coming])
            rings.release(queues.k, count + 1)
            if step == lo:
                rings.release(queues.q, own)
            s = softmax.scored(s, step, seen, slope, rule)
            highest = gl.max(s, 1) * rule.gain
            has_risen = ptx.any_in_warp(highest, top + _SLACK, CONSUMER)
            top, shrink = softmax.raised(top, gl.where(has_risen, highest, top))
            weights, sums = softmax.weigh(s, top, rule.gain)
            total = total * scores.beside(shrink, total) + sums
            ptx.finish_first(total, CONSUMER)
            acc, p = warpgroup_mma_wait(0, [acc_coming, p])
            rings.release(queues.v, count + lent)
            if has_risen:
                acc *= scores.beside(shrink, acc)
            p = scores.as_operand(weights, Out.dtype, 256)
            count += 1
        acc_coming = warpgroup_mma(p, rings.take(queues.v, count + lent), acc, is_async=True)
        factor = softmax.finish(lse, tile, top, total, CONSUMER)
        acc, p = warpgroup_mma_wait(0, [acc_coming, p])
        rings.release(queues.v, count + lent)
        count += 1
        rings.skip(queues.k, count, lo > tile_lo)
        rings.skip(queues.v, count + lent, lo > tile_lo)
        count += lo - tile_lo
        at = copies.place(Out, tile.batch, tile.start, tile.length, tile.head, tile.first + CONSUMER * ROWS)
        copies.put(rings.take(queues.v, count + lent + CONSUMER), acc * scores.beside(factor, acc), Out, at)
        done += 1
        tile = schedule.receive(queues.mail, done)
    tma.store_wait(0)


@kernel
def _wide_forward(
    Q: tma.tensor_descriptor, K: tma.tensor_descriptor, V: tma.tensor_descriptor, Out: tma.tensor_descriptor,
    Lse: gl.tensor, lse_batch: gl.tensor, lse_head: gl.tensor, group: gl.tensor,
    Work: gl.tensor, count: gl.tensor, section: gl.tensor, last_section: gl.tensor, draws: gl.tensor, heads: gl.tensor,
    Cu: gl.tensor, length: gl.tensor, OtherCu: gl.tensor, other_length: gl.tensor,
    before: gl.tensor, after: gl.tensor, gain: gl.tensor, cap_gain: gl.tensor, Slopes: gl.tensor,
    slopes_batch: gl.tensor,
) -> None:
    queues = Queues(
        schedule.mailbox(3),
        rings.ring(copies.room(Q, 2), 1),
        rings.ring(copies.room(K, 2), 2),
        rings.ring(copies.room(V, 3), 2),
    )
    lse = softmax.Lse(Lse, lse_batch, lse_head)
    rule = Rule(before, after, gain, cap_gain, Slopes, slopes_batch)
    deck = schedule.Deck(Work, count, section, last_section, draws, heads, Cu, length, OtherCu, other_length)
    fence_async_shared()
    gl.warp_specialize([
        (_consume, (queues, Out, lse, rule, 0)),
        (_consume, (queues, Out, lse, rule, 1)),
        (_load, (queues, Q, K, V, rule, group)),
        (schedule.deal, (queues.mail, deck, 2 * ROWS, False)),
    ], [4, 1, 1], [240, 24, 24])


# fmt: on


def forward(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, problem: Problem) -> tuple[torch.Tensor, torch.Tensor]:
    out, lse = replay.made(q.new_empty(q.shape)), replay.made(rows_like(q))
    programs, deck = schedule.arguments(q, problem, 2 * ROWS.value, by_keys=False)
    arguments = (
        *(copies.describe(tensor, ROWS.value) for tensor in (q, k, v, out)),
        *(lse, *row_strides(lse), q.shape[-2] // k.shape[-2], *deck, *masks.rule(problem, mirrored=False)),
    )
    launch(_wide_forward, programs, q, arguments, registers=168)
    return out, lse
