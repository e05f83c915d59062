"""Puts inputs into buffers that are NaN wherever nothing may be read, and sees that they stay as they were."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from fa_ci.records.targets import Emulation
from fa_ci.worker.apis.call import WrongError
from fa_ci.worker.device import storages

GUARD = 1024  # elements before and after each tensor
_WRAP = 1 << 31
_HUGE_LANE = 1 << 20  # elements of the shared buffer that one tensor's small strides may span


class NoRoomError(Exception):
    """The machine cannot hold this case. That says nothing about the implementation."""


def _is_sanitized() -> bool:
    emulation = Emulation.current()
    return bool(emulation and emulation.sanitize and emulation.target)


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    return (
        tensor.view({1: torch.int8, 2: torch.int16, 4: torch.int32}[tensor.element_size()])
        if tensor.is_floating_point()
        else tensor
    )


class Arena:
    def __init__(self, device: str) -> None:
        self.device = device
        self._watched: list[tuple[str, torch.Tensor, torch.Tensor]] = []
        self._huge: torch.Tensor | None = None

    def place(self, name: str, values: torch.Tensor, layout: str = "", row_axis: int = 1) -> torch.Tensor:
        """Put `values` on the device. No two tensors get the same padding, so one's strides never suit another."""
        if layout.startswith("huge"):
            return self._place_huge(name, values, {"huge_batch": 0, "huge_row": row_axis, "huge_head": -2}[layout])
        strides = _strides(values.shape, layout, row_axis, len(self._watched) + 1)
        span = sum(max(size - 1, 0) * stride for size, stride in zip(values.shape, strides, strict=True)) + 1
        filler = float("nan") if values.is_floating_point() else 0
        buffer = torch.full((span + 2 * GUARD + 1,), filler, dtype=values.dtype, device=self.device)
        view = buffer.as_strided(values.shape, strides, GUARD + (layout == "odd"))
        (view[:1] if layout == "shared" else view).copy_(values[:1] if layout == "shared" else values)
        self._watched.append((name, buffer, buffer.clone()))
        if _is_sanitized():
            size = view.element_size()
            storages.GUARDED.put(buffer.untyped_storage(), (view.storage_offset() * size, span * size))
        return view

    def _place_huge(self, name: str, values: torch.Tensor, axis: int) -> torch.Tensor:
        """Make a view whose last index along `axis` lies past 2³¹. Only its own pages of the buffer are touched."""
        if values.shape[axis] < 3:  # the stride itself would need 64 bits, and hide the fault
            return self.place(name, values)
        if self._huge is None:
            try:
                self._huge = torch.empty(_WRAP + 32 * _HUGE_LANE, dtype=values.dtype, device=self.device)
            except RuntimeError:
                raise NoRoomError("there is no room for a buffer of 4 GiB") from None
        strides = list(values.movedim(axis, 0).contiguous().movedim(0, axis).stride())
        strides[axis] = math.ceil(_WRAP / (values.shape[axis] - 1) / 64) * 64
        lane = sum(before.numel() // before.shape[0] + 64 for _, before, _ in self._watched) // 64 * 64
        # Through `data`, or autograd would take the writing of one view for a change to the others.
        view = self._huge.data.as_strided(values.shape, strides, lane).copy_(values)
        self._watched.append((name, view.movedim(axis, 0), view.movedim(axis, 0).clone()))
        return view

    def expect(self, view: torch.Tensor, index: tuple[Any, ...]) -> None:
        """Accept whatever `view[index]` holds now as having been meant to be written."""
        for _, buffer, before in self._watched:
            if buffer.dim() > 1 and buffer.data_ptr() == view.data_ptr():
                axis = view.stride().index(buffer.stride(0))
                before.movedim(0, axis)[index] = view[index]
            elif buffer.dim() == 1 and buffer.untyped_storage().data_ptr() == view.untyped_storage().data_ptr():
                before.as_strided(view.shape, view.stride(), view.storage_offset())[index] = view[index]

    def check(self) -> None:
        for name, buffer, before in self._watched:
            if changed := int((_bits(buffer) != _bits(before)).sum()):
                raise WrongError(f"{changed} values in or around {name} were changed, and none should be")


def _strides(shape: Sequence[int], layout: str, row_axis: int, salt: int) -> list[int]:
    order = list(range(len(shape)))
    if layout == "transposed":
        order[row_axis], order[-2] = order[-2], order[row_axis]
    strides = [0] * len(shape)
    step = 2 if layout == "inner" else 1
    for axis in reversed(order):
        strides[axis] = step
        step *= max(shape[axis], 1)
        step = {"padded": step + 16 * salt, "odd": (step + 2 * salt) | 1}.get(layout, step)
    return [0, *strides[1:]] if layout == "shared" else strides


def poison_fresh_memory() -> None:
    """Make `torch.empty` return NaN. An output that a kernel leaves unwritten then holds NaN, and not the right answer
    of an earlier call.
    """

    if _is_sanitized():
        return  # the sanitizer's own poison is a NaN too

    def poisoning(allocate: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
        @functools.wraps(allocate)
        def wrapper(*args: Any, **kwargs: Any) -> torch.Tensor:
            tensor = allocate(*args, **kwargs)
            if type(tensor) is torch.Tensor and tensor.is_floating_point() and tensor.numel() < _WRAP // 8:
                tensor.detach().fill_(float("nan"))
            return tensor

        return wrapper

    torch.empty, torch.empty_like = poisoning(torch.empty), poisoning(torch.empty_like)
    torch.Tensor.new_empty = poisoning(torch.Tensor.new_empty)
