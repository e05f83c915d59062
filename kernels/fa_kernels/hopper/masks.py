"""Which columns a tile's rows see, and the softcap and ALiBi on their way.

In the forward pass rows are queries and columns keys. In the backward pass it is the other way round, and
the window is mirrored.
"""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from fa_kernels.hopper import ptx, scores
from fa_kernels.hopper.schedule import Tile
from fa_kernels.pieces import reach, slope_of
from fa_kernels.problem import Problem


class Rule(NamedTuple):
    before: gl.tensor
    after: gl.tensor
    gain: gl.tensor
    cap_gain: gl.tensor
    Slopes: gl.tensor
    slopes_batch: gl.tensor


class View(NamedTuple):
    """A consumer's share of a tile."""

    centre: gl.tensor  # the column that lines up with its first row
    rows: gl.tensor  # from there to the end
    columns: gl.tensor
    clear_lo: gl.tensor  # the steps that need no mask
    clear_hi: gl.tensor


def rule(problem: Problem, *, mirrored: bool) -> Rule:
    before, after = (problem.right, problem.left) if mirrored else (problem.left, problem.right)
    cap_gain = problem.scale / problem.softcap if problem.softcap > 0 else None
    return Rule(before, after, problem.gain, cap_gain, problem.slopes, problem.slopes_batch)


@gluon.jit
def steps(tile: Tile, rule: Rule, ROWS: gl.constexpr, COLUMNS: gl.constexpr) -> tuple[gl.tensor, gl.tensor]:
    """The blocks of columns [lo, hi). There is always one, if only to be masked."""
    shift = tile.other_length - tile.length
    last = gl.minimum(tile.first + ROWS, tile.length) - 1
    lo, hi, _, _ = reach(tile.first + shift, last + shift, rule.before, rule.after, tile.other_length, COLUMNS)
    return gl.where(lo < hi, lo, 0), gl.where(lo < hi, hi, 1)


@gluon.jit
def own_steps(
    tile: Tile, rule: Rule, lo: gl.tensor, hi: gl.tensor, CONSUMER: gl.constexpr, COLUMNS: gl.constexpr
) -> tuple[gl.tensor, gl.tensor]:
    """The tile's steps, without the first and the last if this consumer sees nothing there. One always remains."""
    centre = tile.other_length - tile.length + tile.first + CONSUMER * scores.ROWS
    least, most, _, _ = reach(centre, centre + (scores.ROWS - 1), rule.before, rule.after, tile.other_length, COLUMNS)
    hi = gl.where((most < hi) & (hi - lo > 1), hi - 1, hi)
    return gl.where((least > lo) & (hi - lo > 1), lo + 1, lo), hi


@gluon.jit
def view(tile: Tile, rule: Rule, CONSUMER: gl.constexpr, COLUMNS: gl.constexpr) -> View:
    rows = tile.length - tile.first - CONSUMER * scores.ROWS
    centre = tile.other_length - rows
    _, _, lo, hi = reach(centre, centre + (scores.ROWS - 1), rule.before, rule.after, tile.other_length, COLUMNS)
    return View(centre, rows, tile.other_length, lo, hi)


@gluon.jit
def slope(rule: Rule, batch: gl.tensor, head: gl.tensor) -> gl.tensor:
    return slope_of(rule.Slopes, gl.maximum(batch, 0), rule.slopes_batch, head) / rule.gain


@gluon.jit
def capped(products: gl.tensor, rule: Rule) -> gl.tensor:
    if rule.cap_gain is not None:
        products = ptx.tanh(products * rule.cap_gain)
    return products


@gluon.jit
def applied(
    values: gl.tensor, step: gl.tensor, seen: View, slope: gl.tensor, rule: Rule, HIDE_SPARE_ROWS: gl.constexpr
) -> gl.tensor:
    """The scores, still to be multiplied by the gain."""
    start = step * values.shape[1]
    if rule.Slopes is not None:
        values = scores.tilt(values, seen.centre - start + scores.rows(values), slope)
    masked = (step < seen.clear_lo) | (step >= seen.clear_hi)
    if HIDE_SPARE_ROWS:
        masked |= seen.rows < scores.ROWS
    if masked:
        centre = seen.centre - start + scores.rows(values)
        hi = gl.minimum(centre + rule.after + 1, seen.columns - start)
        if HIDE_SPARE_ROWS:
            hi = gl.where(scores.rows(values) < seen.rows, hi, 0)
        values = scores.keep(values, centre - rule.before, hi)
    return values
