"""Repeats the launches of an earlier call, since working them out takes longer than a short call's work on the GPU.

A call's launches follow from its numbers and from the layout of its tensors. So the first call of each kind is
recorded, and later ones only allocate and launch, with their own tensors in the recorded places.

A function given to `call` must pass each tensor that it allocates to `made`, and do all its work through `launch`.
If another tensor reaches a kernel, such as a copy, that kind of call is never repeated.
"""

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from fa_kernels import packed
from fa_kernels.problem import TENSOR_FIELDS, count

_MOST_KINDS = 1024
_ALIGNMENT = 512  # as torch's allocator has it


class _Made(NamedTuple):
    tensor: Tensor
    is_zeroed: bool = False
    is_read: bool = True


class _Recording:
    """What a plain call made and launched."""

    def __init__(self) -> None:
        self.made: list[_Made] = []
        self.launches: list[tuple[Any, tuple[int, ...], Sequence[Any]]] = []


class _Repeat:
    """It keeps no tensor. It numbers them: the given ones, those that it makes, and then the scratch ones.

    Scratch tensors are only addresses in one allocation.
    """

    def __init__(self, given: list[Tensor], recording: _Recording, results: tuple[Tensor, ...]) -> None:
        returned = {id(each) for each in results}
        own = [each for each in recording.made if id(each.tensor) in returned or each.is_zeroed]
        scratch = [each for each in recording.made if id(each.tensor) not in returned and not each.is_zeroed]
        numbered = [*given, *(each.tensor for each in (*own, *scratch))]
        numbers = {id(tensor): number for number, tensor in enumerate(numbered)}

        def source_of(tensor: Tensor) -> int:
            if id(tensor) not in numbers:
                raise _UnknownTensorError
            return numbers[id(tensor)]

        self.device = given[0].device
        self.allocations = [
            (torch.zeros if each.is_zeroed else torch.empty, tuple(each.tensor.shape), each.tensor.dtype)
            for each in own
        ]
        self.offsets, self.scratch_bytes = [], 0
        for each in scratch:
            self.offsets.append(self.scratch_bytes)
            self.scratch_bytes += count(each.tensor.nbytes, _ALIGNMENT) * _ALIGNMENT if each.is_read else 0
        self.launches = [packed.Launch(*launch, source_of) for launch in recording.launches]
        self.results = [source_of(each) for each in results]
        self.current_stream = triton.runtime.driver.active.get_current_stream

    def run(self, tensors: list[Tensor], addresses: list[int]) -> tuple[Tensor, ...]:
        for allocate, shape, dtype in self.allocations:
            tensors.append(allocate(*shape, dtype=dtype, device=self.device))
            addresses.append(tensors[-1].data_ptr())
        start = 0
        if self.scratch_bytes:
            scratch = torch.empty(self.scratch_bytes, dtype=torch.uint8, device=self.device)
            start = scratch.data_ptr()
        addresses += [start + offset for offset in self.offsets]
        stream = self.current_stream(self.device.index)
        for launch in self.launches:
            launch.run(addresses, stream)
        return tuple([tensors[source] for source in self.results])


class _UnknownTensorError(Exception):
    pass


class _Thread(threading.local):
    """Each thread records for itself. Its first call is then a plain one, which gives it a CUDA context."""

    def __init__(self) -> None:
        self.repeats: dict[tuple[Any, ...], _Repeat | None] = {}
        self.open: _Recording | None = None


_THREAD = _Thread()


def made(tensor: Tensor, *, zeroed: bool = False) -> Tensor:
    """Note a new, contiguous tensor. A repeat leaves it unwritten, unless it is to be `zeroed`."""
    if recording := _THREAD.open:
        recording.made.append(_Made(tensor, is_zeroed=zeroed))
    return tensor


def unread(tensor: Tensor) -> None:
    """Note a tensor that a kernel is given and does not touch. A repeat allocates nothing for it."""
    if recording := _THREAD.open:
        recording.made.append(_Made(tensor, is_read=False))


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **named: Any) -> None:
    """Do `kernel[grid](...)`."""
    compiled = kernel[grid](*arguments, **named)
    if _THREAD.open:
        launched(compiled, grid, [*arguments, *(named[name] for name in kernel.arg_names[len(arguments) :])])


def launched(compiled: Any, grid: tuple[int, ...], arguments: Sequence[Any]) -> None:
    """Note a launch that has been made, with all of the kernel's arguments in their order."""
    if (recording := _THREAD.open) and all(grid):
        recording.launches.append((compiled, grid, arguments))


def call(function: Callable[..., tuple[Tensor, ...]], arguments: tuple[Any, ...]) -> tuple[Tensor, ...]:
    """Do `function(*arguments)`. The first argument is a tensor, and the last is a Problem."""
    problem = arguments[-1]
    tensors, addresses, features = [], [], [function, arguments[0].device, problem[TENSOR_FIELDS:]]
    for each in arguments[:-1] + problem[:TENSOR_FIELDS]:
        if each is None or isinstance(each, (int, float)):
            features.append(each)
        else:
            tensors.append(each)
            addresses.append(each.data_ptr())
            features.append((each.shape, each.stride(), each.dtype, addresses[-1] % 16))
    kind, repeats = tuple(features), _THREAD.repeats
    repeat = repeats.get(kind)
    if repeat is not None and not packed.is_watched():
        return repeat.run(tensors, addresses)
    return function(*arguments) if kind in repeats else _record(function, arguments, kind)


def _record(function: Callable[..., Any], arguments: tuple[Any, ...], kind: tuple[Any, ...]) -> Any:
    # Each argument gets an object of its own, since one tensor can be both q and k in this call and not in the next.
    values = [each.detach() if isinstance(each, Tensor) else each for each in (*arguments[:-1], *arguments[-1])]
    leading, problem = values[: len(arguments) - 1], arguments[-1]._make(values[len(arguments) - 1 :])
    recording = _THREAD.open = _Recording()
    try:
        results = function(*leading, problem)
    finally:
        _THREAD.open = None
    repeat = None
    if all(packed.can_pack(compiled) for compiled, _, _ in recording.launches):
        with contextlib.suppress(_UnknownTensorError):
            repeat = _Repeat([each for each in values if isinstance(each, Tensor)], recording, results)
    if len(_THREAD.repeats) >= _MOST_KINDS:
        _THREAD.repeats.clear()
    _THREAD.repeats[kind] = repeat
    return results
