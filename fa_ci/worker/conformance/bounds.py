"""How far from the reference a result may be."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch

from fa_ci.worker.apis.call import WrongError

MULTIPLE = 3  # of plain PyTorch's own error in the dtype
QUANTISED_MULTIPLE = 2  # of the worst error among the quantised references
SMALLEST = 1e-5


def largest(values: torch.Tensor) -> float:
    return float(values.abs().max())


def root_mean_square(values: torch.Tensor) -> float:
    return float(values.square().mean().sqrt())


_MEASURES: dict[str, tuple[Callable[[torch.Tensor], float], float]] = {
    # With the floor, in units of the dtype's epsilon at the size of the values.
    "largest error": (largest, 1.0),
    # Sees a small error in every element, which the largest one of plain PyTorch would hide.
    "root mean square error": (root_mean_square, 0.5),
}


class OutOfBoundsError(WrongError):
    def __init__(self, message: str, name: str, size: float) -> None:
        super().__init__(message)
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
        raise WrongError(f"{name} holds {count} NaN or infinite values of {error.numel()}, the first at {first}")
    for what, (measure, floor) in _MEASURES.items():
        own = max(
            [MULTIPLE * measure(plain - exact), *(QUANTISED_MULTIPLE * measure(each - exact) for each in quantised)]
        )
        if noise is not None:
            own += MULTIPLE * measure(noise)
        bound = own + floor * torch.finfo(dtype).eps * measure(exact) + SMALLEST
        if not measure(error) <= bound:
            worst = (error.abs() == error.abs().max()).nonzero()[0].tolist()
            found, wanted = float(actual[tuple(worst)]), float(exact[tuple(worst)])
            raise OutOfBoundsError(
                f"{name}: the {what} is {measure(error):.3g}, and the bound is {bound:.3g}. "
                f"At {worst} it is {found:.5g}, not {wanted:.5g}",
                name,
                size=largest(error) / max(largest(exact), largest(error)),
            )
