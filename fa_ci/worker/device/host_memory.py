"""Tells the tensors that a GPU machine would hold in its host's memory from those that it would hold on the GPU.

All of them are really on the CPU. A tensor whose origin fa-ci did not see counts as the GPU's where a kernel takes it,
and conflicts with no other. So it can never cause a failure.
"""

from __future__ import annotations

from typing import Any, Literal

import torch

from fa_ci.worker.device import storages

Memory = Literal["gpu", "host", "pinned"]

# Such a tensor gives this very object as its device, so what is made on that device is of unknown origin too.
PRESUMED_GPU = torch.device("cuda", 0)

_MEMORIES: storages.Table[Memory] = storages.Table()


def known_memory_of(tensor: Any) -> Memory | None:
    return _MEMORIES.of_number(storages.number_of(tensor))


def memory_of(tensor: Any) -> Memory:
    return known_memory_of(tensor) or "gpu"


def put(tensor: Any, memory: Memory | None) -> Any:
    """Note where the tensor and all its views are. None says that this is not known."""
    number = storages.number_of(tensor)
    if number and _MEMORIES.of_number(number) != memory:
        with storages.unseen():
            storage = tensor.untyped_storage()
        if memory:
            _MEMORIES.put(storage, memory)
        else:
            _MEMORIES.remove(storage)
    return tensor


def is_out_of_reach(value: Any) -> bool:
    """Say whether a kernel would be refused this argument. A GPU can reach pinned memory."""
    return isinstance(value, torch.Tensor) and memory_of(value) == "host" and value.numel() > 0


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, torch.Tensor):
        return [value]
    found = []
    for each in value if isinstance(value, (list, tuple)) else ():
        if isinstance(each, torch.Tensor):
            found.append(each)
        elif isinstance(each, (list, tuple)):
            found += tensors_in(each)
    return found


def any_on_gpu(args: Any, kwargs: dict[str, Any]) -> bool:
    return any(memory_of(tensor) == "gpu" for tensor in tensors_in([*args, *kwargs.values()]))
