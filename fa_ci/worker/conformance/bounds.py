"""How far from the reference a result may be."""

from __future__ import annotations

from collections.abc import Callable

import torch

MULTIPLE = 3  # of plain PyTorch's own error in the dtype
SMALLEST = 1e-5

_MEASURES: dict[str, tuple[Callable[[torch.Tensor], float], float]] = {
    # With the floor, in units of the dtype's epsilon at the size of the values.
    "largest error": (lambda values: float(values.abs().max()), 1.0),
    # Sees a small error in every element, which the largest one of plain PyTorch would hide.
    "root mean square error": (lambda values: float(values.square().mean().sqrt()), 0.5),
}


class WrongError(Exception):
    """The implementation gave a wrong answer."""


class UselessReferenceError(ArithmeticError):
    """fa-ci's own reference cannot judge the case, which is no fault of the implementation."""


def check(
    name: str,
    actual: torch.Tensor,
    exact: torch.Tensor,
    plain: torch.Tensor,
    dtype: torch.dtype,
    noise: torch.Tensor | None = None,
) -> None:
    if not (exact.isfinite().all() and plain.isfinite().all()):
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
        own = measure(plain - exact) + (0.0 if noise is None else measure(noise))
        bound = MULTIPLE * own + floor * torch.finfo(dtype).eps * measure(exact) + SMALLEST
        if not measure(error) <= bound:
            worst = (error.abs() == error.abs().max()).nonzero()[0].tolist()
            found, wanted = float(actual[tuple(worst)]), float(exact[tuple(worst)])
            raise WrongError(
                f"{name}: the {what} is {measure(error):.3g}, and the bound is {bound:.3g}. "
                f"At {worst} it is {found:.5g}, not {wanted:.5g}"
            )
