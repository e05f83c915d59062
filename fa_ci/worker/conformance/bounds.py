"""How far from the reference a result may be."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from fa_ci.worker.apis.call import WrongError
from fa_ci.worker.measuring import Measures, of_a_difference

MULTIPLE = 3  # of plain PyTorch's own error in the dtype
SMALLEST = 1e-5


def largest(values: torch.Tensor) -> float:
    return float(values.abs().max())


def root_mean_square(values: torch.Tensor) -> float:
    return float(values.square().mean().sqrt())


@dataclass(frozen=True)
class _Measure:
    name: str
    of: Callable[[torch.Tensor], float]
    floor: float  # in units of the dtype's epsilon at the size of the values
    quantised_multiple: float  # of the worst error among the quantised references


_MEASURES = (
    # A few unlucky roundings of large values decide a quantised kernel's largest error, so that varies widely.
    _Measure("largest error", largest, floor=1.0, quantised_multiple=4),
    # Sees a small error in every element, which the largest one of plain PyTorch would hide.
    _Measure("root mean square error", root_mean_square, floor=0.5, quantised_multiple=2),
)


class OutOfBoundsError(WrongError):
    def __init__(self, message: str, name: str, size: float, measures: Measures) -> None:
        super().__init__(message, measures)
        self.name = name
        self.size = size  # the largest error, as a share of the largest value


class UselessReferenceError(ArithmeticError):
    """fa-ci's own reference cannot judge the case, which is no fault of the implementation."""


def check(
    name: str,
    actual: torch.Tensor,
    exact: torch.Tensor,
    plain: torch.Tensor,
    dtype: torch.dtype,
    noise: torch.Tensor | None = None,
    quantised: Sequence[torch.Tensor] = (),
) -> None:
    if not all(each.isfinite().all() for each in (exact, plain, *quantised)):
        raise UselessReferenceError(f"the reference's {name} is not finite, so nothing can be judged by it")
    if actual.shape != exact.shape:
        raise WrongError(f"{name} has the shape {tuple(actual.shape)}, not {tuple(exact.shape)}")
    if exact.numel() == 0:
        return
    error = actual.double() - exact
    if not error.isfinite().all():
        count, first = int((~error.isfinite()).sum()), (~error.isfinite()).nonzero()[0].tolist()
        message = f"{name} holds {count} NaN or infinite values of {error.numel()}, the first at {first}"
        raise WrongError(message, of_a_difference(actual, exact))
    for measure in _MEASURES:
        bound = MULTIPLE * measure.of(plain - exact)
        for each in quantised:
            bound = max(bound, measure.quantised_multiple * measure.of(each - exact))
        if noise is not None:
            bound += MULTIPLE * measure.of(noise)
        bound += measure.floor * torch.finfo(dtype).eps * measure.of(exact) + SMALLEST
        if not measure.of(error) <= bound:
            worst = (error.abs() == error.abs().max()).nonzero()[0].tolist()
            found, wanted = float(actual[tuple(worst)]), float(exact[tuple(worst)])
            raise OutOfBoundsError(
                f"{name}: the {measure.name} is {measure.of(error):.3g}, and the bound is {bound:.3g}. "
                f"At {worst} it is {found:.5g}, not {wanted:.5g}",
                name,
                size=largest(error) / max(largest(exact), largest(error)),
                measures=of_a_difference(actual, exact),
            )
