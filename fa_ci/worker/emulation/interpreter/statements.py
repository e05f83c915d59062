"""What Python's statements and built-ins mean in a kernel. The source that `rewriting` makes calls these."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import triton.language as tl

from fa_ci.worker.emulation.interpreter import handles
from fa_ci.worker.emulation.interpreter.builder import BUILDER


class BlockAsConditionError(ValueError):
    def __init__(self) -> None:
        super().__init__("Boolean value of Tensor with more than one value is ambiguous")


def unwrap(value: Any) -> Any:
    while isinstance(value, tl.constexpr):
        value = value.value
    return value


def assigned(value: Any) -> Any:
    """Turn a number into a tensor, as every assignment does that is not declared constexpr."""
    if type(value) is tl.tensor:
        return value
    value = unwrap(value)
    return tl.core.to_tensor(value) if isinstance(value, (int, float)) else value


def unpacked(values: Any) -> tuple[Any, ...]:
    return tuple(map(assigned, values))


def attribute(owner: Any, name: str) -> Any:
    """Look up `.value`. The compiler wraps every constant in a constexpr, and here most are bare."""
    return getattr(owner, name, owner)


def condition(value: Any) -> bool:
    if not isinstance(value, tl.tensor):
        return bool(value)
    if value.handle.data.size != 1:
        raise BlockAsConditionError
    BUILDER.note_branch(value.handle)
    return bool(handles.numbers_of(value.handle).item())


def choose(test: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """Evaluate `a if test else b`, which is a tensor unless the test is a constant."""
    chosen = if_true() if condition(test) else if_false()
    return assigned(chosen) if isinstance(test, tl.tensor) else chosen


def all_of(*operands: Callable[[], Any]) -> Any:
    """Evaluate `and`. It works elementwise on tensors, and only a constant cuts it short."""
    return _join(operands, tl.tensor.logical_and, decisive=False)


def any_of(*operands: Callable[[], Any]) -> Any:
    return _join(operands, tl.tensor.logical_or, decisive=True)


def _join(operands: tuple[Callable[[], Any], ...], combine: Callable[[Any, Any], Any], *, decisive: bool) -> Any:
    tensors = []
    for operand in operands:
        value = operand()
        if isinstance(value, tl.tensor):
            tensors.append(value)
        elif bool(value) == decisive:
            return value
    return functools.reduce(combine, tensors) if tensors else value


def negation(value: Any) -> Any:
    return value.__not__() if isinstance(value, tl.tensor) else not value


def unused_atomic(perform: Callable[[], Any]) -> None:
    """Evaluate an atomic whose result is thrown away. The program learns nothing from it, so it cannot be waiting."""
    BUILDER.result_is_unused = True
    try:
        perform()
    finally:
        BUILDER.result_is_unused = False


def check(test: Any, message: Any = "") -> None:
    """Evaluate `assert`, which is compiled in only for debugging."""
    if BUILDER.options.debug:
        BUILDER.create_assert(assigned(test).handle, str(unwrap(message)))


def minimum(*values: Any, **options: Any) -> Any:
    return _extreme(builtins.min, functools.partial(tl.minimum, **options), values)


def maximum(*values: Any, **options: Any) -> Any:
    return _extreme(builtins.max, functools.partial(tl.maximum, **options), values)


def _extreme(of_constants: Callable[..., Any], of_tensors: Callable[[Any, Any], Any], values: Any) -> Any:
    if any(isinstance(value, tl.tensor) for value in values):
        takes_many = hasattr(tl.core, "builtin_max")  # older compilers take a third value for an option
        return functools.reduce(of_tensors, values if takes_many else values[:2])
    return of_constants(*map(unwrap, values))


def device_print(*values: Any, **options: Any) -> None:
    shown = [handles.numbers_of(each.handle) if isinstance(each, tl.tensor) else unwrap(each) for each in values]
    print(BUILDER.grid_idx, *shown)


def static_range(arg1: Any, arg2: Any = None, step: Any = None) -> range:
    """Give constants. The parameters have Triton's names."""
    start, stop, step = _bounds(arg1, arg2, step)
    if any(isinstance(bound, tl.tensor) for bound in (start, stop, step)):
        raise TypeError("the bounds of tl.static_range must be constexpr")
    return range(start, stop, step)


def loop_range(arg1: Any, arg2: Any = None, step: Any = None, *hints: Any, **named_hints: Any) -> Iterator[Any]:
    """Give the indices of `range` or `tl.range`: tensors, in the widest type of the bounds."""
    given = _bounds(arg1, arg2, step)
    bounds = [assigned(bound) for bound in given]
    if not all(bound.dtype.is_int() for bound in bounds):
        raise TypeError(f"For loop bounds and step must all be ints, are {[bound.dtype for bound in bounds]}")
    start, stop, stride = (int(bound.handle.data.item()) for bound in bounds)
    if stride < 0 and isinstance(given[2], tl.tensor):
        return iter(())  # the compiler counts down only where it can see that the step is negative
    dtype = max((bound.dtype for bound in bounds), key=lambda each: (each.int_bitwidth, each.is_int_unsigned()))
    return _indices(range(start, stop, stride), dtype, [bound.handle for bound in bounds])


def _indices(numbers: range, dtype: Any, bounds: list[Any]) -> Iterator[Any]:
    stored_type = handles.numpy_type(dtype)
    BUILDER.note_loop(bounds, None)
    for number in numbers:
        index = handles.tensor(np.array(number, stored_type), dtype)
        BUILDER.note_loop(bounds, index.handle)
        yield index


def _bounds(first: Any, second: Any, step: Any) -> tuple[Any, Any, Any]:
    first, second, step = unwrap(first), unwrap(second), unwrap(step)
    start, stop = (0, first) if second is None else (first, second)
    return start, stop, 1 if step is None else step
