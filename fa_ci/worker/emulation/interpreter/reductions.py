"""Reductions and scans. Like a GPU they combine in a tree, and they call a user's function on whole blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import triton.language as tl

from fa_ci.worker.emulation import gaps
from fa_ci.worker.emulation.interpreter import handles
from fa_ci.worker.emulation.interpreter.builder import BUILDER
from fa_ci.worker.emulation.interpreter.floats import Array
from fa_ci.worker.emulation.interpreter.statements import BlockAsConditionError, assigned, unwrap

# Triton's own combining functions that numpy has too. The parameters below have Triton's names.
_IN_NUMPY = {
    "_sum_combine": np.add,
    "_prod_combine": np.multiply,
    "_elementwise_max": np.fmax,
    "_elementwise_min": np.fmin,
}


def reduce(input: Any, axis: Any, combine_fn: Any, keep_dims: Any = False, **hidden: Any) -> Any:
    if isinstance(input, tl.tensor):
        return reduce((input,), axis, combine_fn, keep_dims)[0]
    axis, dtypes = unwrap(axis), [each.dtype for each in input]
    arrays = [handles.stored_in(each) for each in input]
    rank = arrays[0].ndim
    if axis is None:
        arrays = [array.reshape(-1, *[1] * (rank - 1)) for array in arrays]
    along = axis or 0
    if operation := _in_numpy(combine_fn, dtypes[0]):
        reduced = operation.reduce(arrays[0], along, dtype=_wide(operation, arrays[0]), keepdims=True)
        arrays = [reduced.astype(arrays[0].dtype, copy=False)]
    while (size := arrays[0].shape[along]) > 1:
        evens = [array.take(range(0, size, 2), along) for array in arrays]
        odds = [array.take(range(1, size, 2), along) for array in arrays]
        arrays = _combine(combine_fn, evens, odds, dtypes)
    if not keep_dims:
        arrays = [array.squeeze(axis) for array in arrays]
    return _noted(input, tuple(map(handles.tensor, arrays, dtypes)), lambda lanes: np.asarray(lanes.any(axis)))


def associative_scan(input: Any, axis: Any, combine_fn: Any, reverse: Any = False, **hidden: Any) -> Any:
    if isinstance(input, tl.tensor):
        return associative_scan((input,), axis, combine_fn, reverse)[0]
    axis, dtypes = unwrap(axis), [each.dtype for each in input]
    direction = -1 if reverse else 1
    arrays = [np.moveaxis(handles.stored_in(each), axis, 0)[::direction] for each in input]
    if operation := _in_numpy(combine_fn, dtypes[0]):
        arrays = [operation.accumulate(arrays[0], dtype=_wide(operation, arrays[0])).astype(arrays[0].dtype)]
    else:
        arrays = _scan_by_doubling(combine_fn, arrays, dtypes)
    arrays = [np.ascontiguousarray(np.moveaxis(array[::direction], 0, axis)) for array in arrays]

    def spread(lanes: Array) -> Array:
        in_order = np.flip(lanes, axis) if reverse else lanes
        reached = np.logical_or.accumulate(in_order, axis)
        return np.flip(reached, axis) if reverse else reached

    return _noted(input, tuple(map(handles.tensor, arrays, dtypes)), spread)


def _noted(inputs: Sequence[Any], results: Any, spread: Callable[[Array], Array]) -> Any:
    BUILDER.note_combination([each.handle for each in inputs], [each.handle for each in results], spread)
    return results


def _scan_by_doubling(function: Any, arrays: list[Array], dtypes: Sequence[Any]) -> list[Array]:
    """Combine each element with the one 1 before it, then 2, then 4, and so on."""
    distance = 1
    while distance < len(arrays[0]):
        # A block's size must be a power of two, so the first elements are combined too, and then put back.
        combined = _combine(function, [np.roll(array, distance, 0) for array in arrays], arrays, dtypes)
        arrays = [np.concatenate([old[:distance], new[distance:]]) for old, new in zip(arrays, combined, strict=True)]
        distance *= 2
    return arrays


def map_elementwise(scalar_fn: Any, *args: Any, pack: Any = 1, **hidden: Any) -> Any:
    if unwrap(pack) != 1:
        gaps.refuse("tl.map_elementwise with `pack`")
    tensors = [assigned(each) for each in args]
    results = _apply(scalar_fn, np.broadcast_arrays(*map(handles.stored_in, tensors)), [each.dtype for each in tensors])
    return results[0] if len(results) == 1 else tuple(results)


def _in_numpy(function: Any, dtype: Any) -> Any:
    """Return numpy's version of `function`, unless `dtype` is so narrow that each step's rounding matters."""
    python_function = unwrap(function).fn
    is_narrow = dtype.is_bool() or (dtype.is_floating() and dtype.primitive_bitwidth < 32)
    if is_narrow or python_function.__module__ != "triton.language.standard":
        return None
    return _IN_NUMPY.get(python_function.__name__)


def _wide(operation: Any, array: Array) -> Any:
    """Sum floats in fp64: numpy adds some axes one by one, which is less exact than a GPU's tree."""
    return np.float64 if operation is np.add and array.dtype.kind == "f" else array.dtype


def _combine(function: Any, firsts: list[Array], seconds: list[Array], dtypes: Sequence[Any]) -> list[Array]:
    results = _apply(function, [*firsts, *seconds], [*dtypes, *dtypes])
    return [handles.stored_in(result.to(dtype)) for result, dtype in zip(results, dtypes, strict=True)]


def _apply(function: Any, arrays: Sequence[Array], dtypes: Sequence[Any]) -> list[Any]:
    """Call a function of scalars on whole blocks, or on each element if it branches on their values."""
    shape = arrays[0].shape

    def call(operands: Sequence[Array]) -> list[Any]:
        returned = function(*map(handles.tensor, operands, dtypes))
        return [assigned(each) for each in ([returned] if isinstance(returned, (tl.tensor, int, float)) else returned)]

    try:
        return [handles.tensor(np.broadcast_to(handles.stored_in(each), shape), each.dtype) for each in call(arrays)]
    except BlockAsConditionError:
        rows = [call([np.asarray(array[at]) for array in arrays]) for at in np.ndindex(shape)]
    return [
        handles.tensor(np.array([handles.stored_in(each) for each in column]).reshape(shape), column[0].dtype)
        for column in zip(*rows, strict=True)
    ]
