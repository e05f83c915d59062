"""Repeats the launches of an earlier call, since working them out takes longer than a short call's work on the GPU.

A call's launches follow from its numbers and from the layout of its tensors. So the first call of each kind is
recorded, and later ones only allocate and launch, with their own tensors in the recorded places.

A function given to `call` must pass each tensor that it allocates to `made`, and do all its work through `launch`.
If another tensor reaches a kernel, such as a copy, that kind of call is never repeated.
"""

import dataclasses
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

_MOST_KINDS = 1024


class _Launch(NamedTuple):
    """Its sources are indices into a call's values: the arguments, and then the tensors that it made."""

    run: Callable[..., None]
    arguments: list[Any]  # with None in place of each tensor and descriptor
    tensors: list[tuple[int, int]]  # the place and the source of each
    descriptors: list[tuple[int, int, type, list[Any]]]  # the same, with the class and its other fields


class _Recording:
    def __init__(self, values: list[Any]) -> None:
        self.values = values  # emptied after the call, so that no tensor is kept alive
        self.allocations: list[tuple[tuple[int, ...], Any, bool]] = []
        self.launches: list[_Launch] = []
        self.results: list[int] = []
        self.is_whole = True

    def source_of(self, tensor: Tensor) -> int:
        for source, value in enumerate(self.values):
            if value is tensor:
                return source
        self.is_whole = False
        return -1

    def add(self, run: Callable[..., None], arguments: Sequence[Any]) -> None:
        launch = _Launch(run, list(arguments), [], [])
        for place, argument in enumerate(arguments):
            if isinstance(argument, Tensor):
                launch.tensors.append((place, self.source_of(argument)))
                launch.arguments[place] = None
            elif dataclasses.is_dataclass(argument):  # a TMA descriptor, whose first field is its tensor
                base, *others = (getattr(argument, field.name) for field in dataclasses.fields(argument))
                launch.descriptors.append((place, self.source_of(base), type(argument), others))
                launch.arguments[place] = None
        self.launches.append(launch)

    def repeat(self, values: list[Any]) -> tuple[Tensor, ...]:
        first = values[0]
        for shape, dtype, zeroed in self.allocations:
            values.append(first.new_zeros(shape, dtype=dtype) if zeroed else first.new_empty(shape, dtype=dtype))
        for run, recorded, tensors, descriptors in self.launches:
            arguments = recorded.copy()
            for place, source in tensors:
                arguments[place] = values[source]
            for place, source, kind, others in descriptors:
                arguments[place] = kind(values[source], *others)
            run(*arguments)
        return tuple([values[source] for source in self.results])


class _Thread(threading.local):
    """Each thread records for itself. Its first call is then a plain one, which gives it a CUDA context."""

    def __init__(self) -> None:
        self.recordings: dict[tuple[Any, ...], _Recording] = {}
        self.open: _Recording | None = None


_THREAD = _Thread()


def made(tensor: Tensor, *, zeroed: bool = False) -> Tensor:
    """Note a new, contiguous tensor. A repeat leaves it unwritten, unless it is to be `zeroed`."""
    if recording := _THREAD.open:
        recording.values.append(tensor)
        recording.allocations.append((tuple(tensor.shape), tensor.dtype, zeroed))
    return tensor


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **named: Any) -> None:
    """Do `kernel[grid](...)`."""
    compiled = kernel[grid](*arguments, **named)
    if _THREAD.open:
        launched(compiled, grid, [*arguments, *(named[name] for name in kernel.arg_names[len(arguments) :])])


def launched(compiled: Any, grid: tuple[int, ...], arguments: Sequence[Any]) -> None:
    """Note a launch that has been made, with all of the kernel's arguments in their order."""
    if recording := _THREAD.open:
        if compiled is None:  # a hook in Triton has skipped the launch
            recording.is_whole = False
        else:
            recording.add(compiled[(*grid, 1, 1)[:3]], arguments)


def call(function: Callable[..., tuple[Tensor, ...]], arguments: tuple[Any, ...]) -> tuple[Tensor, ...]:
    """Do `function(*arguments)`. The first argument is a tensor, and the last is a Problem."""
    values = [*arguments[:-1], *arguments[-1]]
    kind = (function, values[0].device, *[_layout(each) if isinstance(each, Tensor) else each for each in values])
    recording = _THREAD.recordings.get(kind)
    if recording is None:
        return _record(function, arguments, kind)
    return recording.repeat(values) if recording.is_whole else function(*arguments)


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.data_ptr() % 16


def _record(function: Callable[..., Any], arguments: tuple[Any, ...], kind: tuple[Any, ...]) -> Any:
    # Each argument gets an object of its own, since one tensor can be both q and k in this call and not in the next.
    values = [each.detach() if isinstance(each, Tensor) else each for each in (*arguments[:-1], *arguments[-1])]
    leading, problem = values[: len(arguments) - 1], arguments[-1]._make(values[len(arguments) - 1 :])
    recording = _THREAD.open = _Recording(values)
    try:
        results = function(*leading, problem)
    finally:
        _THREAD.open = None
    recording.results = [recording.source_of(each) for each in results]
    recording.values = []
    if len(_THREAD.recordings) >= _MOST_KINDS:
        _THREAD.recordings.clear()
    _THREAD.recordings[kind] = recording
    return results
