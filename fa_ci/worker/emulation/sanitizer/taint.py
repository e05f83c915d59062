"""Follows the lanes that were loaded from unwritten memory through a kernel's operations.

A handle's `taint` is None for nearly all values. The operations that hand it on are slower, so a builder takes them
up only from the first such load to the end of that launch.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import triton.language as tl

from fa_ci.worker.emulation.interpreter.floats import Array
from fa_ci.worker.emulation.interpreter.handles import Handle
from fa_ci.worker.emulation.sanitizer.suspects import Origin


class Taint(NamedTuple):
    lanes: Array
    origin: Origin


_MOVES = ("reshape", "trans", "expand_dims", "broadcast", "splat", "unsplat", "cat", "join", "split")
_OF_MEMORY = ("load", "store", "atomic", "descriptor", "make_block_ptr", "advance", "print", "assert", "assume")


def mark(handle: Any, lanes: Array, origin: Origin) -> None:
    handle.taint = Taint(np.broadcast_to(lanes, handle.data.shape), origin) if lanes.any() else None


def lanes_of(handle: Any) -> Array:
    return handle.taint.lanes if handle.taint else np.zeros(handle.data.shape, np.bool_)


def handles_in(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, Handle):
            yield value
        elif isinstance(value, (list, tuple)):
            yield from handles_in(value)


def origin_of(*values: Any) -> Origin | None:
    return next((each.taint.origin for each in handles_in(values) if each.taint), None)


def following(builder: type) -> type:
    """Make the subclass of a builder whose operations hand taint on."""
    names = [name for name in dir(builder) if name.startswith("create_") and not any(w in name for w in _OF_MEMORY)]
    return type("Following", (builder,), {name: _handing_on(name, getattr(builder, name)) for name in names})


def _handing_on(name: str, operation: Callable[..., Any]) -> Callable[..., Any]:
    short = name.removeprefix("create_")
    rule: Callable[..., Array] = _RULES.get(short, _elementwise)

    def create(builder: Any, *operands: Any) -> Any:
        result = operation(builder, *operands)
        results = list(handles_in([result]))
        if results and (origin := origin_of(*operands)):
            if short in _MOVES:  # the same operation moves the marks
                marks = [_as_marks(each) for each in operands]
                lanes = [each.data for each in handles_in([operation(builder, *marks)])]
            else:
                lanes = [rule(*operands)]
            for handle, own in zip(results, lanes, strict=True):
                mark(handle, own, origin)
        return result

    return create


def _as_marks(operand: Any) -> Any:
    return Handle(lanes_of(operand), tl.int1) if isinstance(operand, Handle) else operand


def _elementwise(*operands: Any) -> Array:
    return functools.reduce(np.logical_or, [each.taint.lanes for each in handles_in(operands) if each.taint])


def _select(condition: Any, if_true: Any, if_false: Any) -> Array:
    return lanes_of(condition) | np.where(condition.data, lanes_of(if_true), lanes_of(if_false))


def _unless_one_is(decisive: Callable[[Array], Array]) -> Callable[[Any, Any], Array]:
    def rule(left: Any, right: Any) -> Array:
        decided = (~lanes_of(left) & decisive(left.data)) | (~lanes_of(right) & decisive(right.data))
        return _elementwise(left, right) & ~decided

    return rule


def _dot(left: Any, right: Any, accumulator: Any, *options: Any) -> Array:
    return lanes_of(left).any(-1, keepdims=True) | lanes_of(right).any(-2, keepdims=True) | lanes_of(accumulator)


def _gather(source: Any, indices: Any, axis: int) -> Array:
    return np.take_along_axis(lanes_of(source), indices.data, axis) | lanes_of(indices)


def _histogram(values: Any, bins: Any, mask: Any = None) -> Array:
    return np.array((lanes_of(values) if mask is None else lanes_of(values) & mask.data).any())


_RULES: dict[str, Callable[..., Array]] = {
    "select": _select,
    "and": _unless_one_is(lambda values: values == 0),
    "mul": _unless_one_is(lambda values: values == 0),  # of integers: 0 times a float's garbage can be NaN
    "or": _unless_one_is(lambda values: ~values == 0),
    "dot": _dot,
    "dot_scaled": lambda *operands: np.array(True),
    "gather": _gather,
    "histogram": _histogram,
}
