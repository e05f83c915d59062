"""The steps of a softmax in base 2, over a consumer's rows. `top` is what is subtracted from each row's scores."""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from fa_kernels.hopper import masks, ptx, scores
from fa_kernels.hopper.masks import Rule, View
from fa_kernels.hopper.schedule import Tile
from fa_kernels.hopper.scores import ROWS


class Lse(NamedTuple):
    """Where the log-sum-exp goes."""

    base: gl.tensor
    by_batch: gl.tensor
    by_head: gl.tensor
    Sinks: gl.tensor  # they count in it


@gluon.jit
def scored(products: gl.tensor, step: gl.tensor, seen: View, slope: gl.tensor, rule: Rule) -> gl.tensor:
    return masks.applied(masks.capped(products, rule), step, seen, slope, rule, False)


@gluon.jit
def top_of(s: gl.tensor, gain: gl.tensor) -> gl.tensor:
    """Finite, so that a fully masked row gives zeros and no NaN."""
    return gl.maximum(gl.max(s, 1) * gain, -1e30)


@gluon.jit
def raised(top: gl.tensor, at_least: gl.tensor) -> tuple[gl.tensor, gl.tensor]:
    """The new top, and what all that was summed under the old one is to be multiplied by."""
    new_top = gl.maximum(top, at_least)
    return new_top, gl.exp2(top - new_top)


@gluon.jit
def weigh(s: gl.tensor, top: gl.tensor, gain: gl.tensor) -> tuple[gl.tensor, gl.tensor]:
    weights = gl.exp2(s * gain - top[:, None])
    return weights, scores.thread_sums(weights)


@gluon.jit
def finish(target: Lse, tile: Tile, top: gl.tensor, total: gl.tensor, CONSUMER: gl.constexpr) -> gl.tensor:
    """Stores the log-sum-exp, and returns what the output is to be multiplied by."""
    whole = gl.convert_layout(gl.sum(total, 1), top.type.layout, assert_trivial=True)
    shrink = 1.0
    if target.Sinks is not None:
        sink = gl.load(target.Sinks + tile.head) * 1.4426950408889634
        top, shrink = raised(top, sink)
        whole = whole * shrink + gl.exp2(sink - top)
    queries = tile.first + CONSUMER * ROWS + gl.arange(0, ROWS, top.type.layout)
    lse = gl.where(whole == 0, float("inf"), (top + ptx.log2(whole)) * 0.6931471805599453)
    at = tile.batch.to(gl.int64) * target.by_batch + tile.head.to(gl.int64) * target.by_head + tile.start
    gl.store(target.base + at + queries, lse, mask=queries < tile.length)
    return gl.where(whole == 0, 0.0, shrink / whole)
