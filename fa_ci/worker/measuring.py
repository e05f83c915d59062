"""Measures how two tensors, arrays or numbers differ."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Iterator, Mapping
from typing import Any

Measures = dict[str, float]

_CHUNK = 1 << 22  # elements that are held in fp64 at once
_NEAR_THE_LARGEST = 1 / 4
_DIGITS = 6


def _is_a_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_an_array(value: Any) -> bool:
    return "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].ndarray) and value.dtype.kind in "biuf"


def is_many(value: Any) -> bool:
    return (_is_a_tensor(value) or _is_an_array(value)) and math.prod(value.shape) > 1


def is_one(value: Any) -> bool:
    if _is_a_tensor(value) or _is_an_array(value):
        return math.prod(value.shape) == 1 and "bool" not in str(value.dtype)
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _is_a_float(value: Any) -> bool:
    return isinstance(value, float) or "float" in str(getattr(value, "dtype", ""))


def of_an_order(first: Any, second: Any) -> Measures:
    """Measure two numbers that are the wrong way round."""
    both = [float(each.item() if hasattr(each, "item") else each) for each in (first, second)]
    if not all(map(math.isfinite, both)):
        return {"not_finite": 1}
    return _rounded({"too_high": max(both), "too_low": min(both)})


def of_a_difference(first: Any, second: Any) -> Measures:
    """Return nothing if the two are equal, or cannot be compared. Whole numbers, such as sizes, are no measures."""
    pairs = list(_pairs(first, second))
    elements = not_finite = 0
    largest = squares = floor = 0.0
    for error, expected, epsilon in _errors(pairs):
        finite = error[error < math.inf]
        elements, not_finite = elements + len(error), not_finite + len(error) - len(finite)
        largest, squares = max(largest, finite.max(initial=0)), squares + (finite**2).sum()
        floor = max(floor, epsilon * abs(expected[abs(expected) < 1e9]).max(initial=0))  # masks are larger
    if not largest and not not_finite:
        return {}
    # Errors up to one rounding come and go with the order of a sum, so all of them count as that.
    measures = {"elements": elements, "not_finite": not_finite, "largest_error": max(largest, floor / 2)}
    measures["rms_error"] = max(math.sqrt(squares / elements), floor / 8)
    return _rounded(measures | _of_the_worst(pairs, above=max(_NEAR_THE_LARGEST * largest, floor)))


def of_values(values: Any) -> Measures:
    """Measure a tensor that was only meant to be finite."""
    errors = [error for error, _, _ in _errors([(values, 0)])]
    not_finite = sum(len(error) - int((error < math.inf).sum()) for error in errors)
    return {"elements": sum(map(len, errors)), "not_finite": not_finite} if not_finite else {}


def _of_the_worst(pairs: list[tuple[Any, Any]], above: float) -> Measures:
    wrong, errors, values = 0, 0.0, 0.0
    for error, expected, _ in _errors(pairs):
        worst = (error > above) & (error < math.inf)
        wrong, errors, values = wrong + worst.sum(), errors + error[worst].sum(), values + abs(expected[worst]).sum()
    return {"wrong": wrong} | ({"relative_error": errors / values} if values else {})


def _pairs(first: Any, second: Any) -> Iterator[tuple[Any, Any]]:
    second = getattr(second, "expected", second)  # of `pytest.approx`
    if isinstance(first, Mapping) and isinstance(second, Mapping) and first.keys() == second.keys():
        first, second = list(first.values()), [second[key] for key in first]
    if isinstance(first, (list, tuple)) and isinstance(second, (list, tuple)) and len(first) == len(second):
        for pair in zip(first, second, strict=True):
            yield from _pairs(*pair)
    elif _can_be_compared(first, second):
        yield first, second


def _can_be_compared(first: Any, second: Any) -> bool:
    if is_many(first):
        return is_one(second) or (is_many(second) and tuple(first.shape) == tuple(second.shape))
    return is_one(first) and is_one(second) and (_is_a_float(first) or _is_a_float(second))


def _errors(pairs: list[tuple[Any, Any]]) -> Iterator[tuple[Any, Any, float]]:
    """Yield, in chunks, the errors, the second values, and the rounding step at 1 of the coarser type."""
    import numpy as np

    for pair in pairs:
        first, second = (each.detach().reshape(-1) if _is_a_tensor(each) else np.ravel(each) for each in pair)
        epsilon = max(_epsilon(first), _epsilon(second))
        for start in range(0, len(first), _CHUNK):
            parts = (each if len(each) == 1 else each[start : start + _CHUNK] for each in (first, second))
            found, expected = np.broadcast_arrays(*map(_in_fp64, parts))
            with np.errstate(all="ignore"):
                are_same = (found == expected) | (np.isnan(found) & np.isnan(expected))
                error = np.where(are_same, 0, abs(found - expected))
            yield np.where(error < math.inf, np.minimum(error, 1e100), error), expected, epsilon


def _in_fp64(values: Any) -> Any:
    import numpy as np

    return np.asarray(values.cpu().double().numpy() if _is_a_tensor(values) else values, dtype=np.float64)


def _epsilon(values: Any) -> float:
    library = sys.modules["torch" if _is_a_tensor(values) else "numpy"]
    return float(library.finfo(values.dtype).eps) if _is_a_float(values) else 0.0


def _rounded(measures: Mapping[str, float]) -> Measures:
    """A similarity keeps its digits, since its distance from 1 is what counts."""

    def short(value: float) -> float:
        return float(f"{value:.{15 if abs(1 - value) < 1e-3 else _DIGITS}g}")

    counts = ("elements", "not_finite", "wrong")
    return {name: int(value) if name in counts else short(value) for name, value in measures.items()}
