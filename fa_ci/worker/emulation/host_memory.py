"""Tells the tensors that a GPU machine would hold in its host's memory from those that it would hold on the GPU.

All of them are really on the CPU. A tensor counts as the GPU's unless it is known to be the host's, so that one
whose origin fa-ci did not see can never cause a failure.
"""

from __future__ import annotations

from typing import Any, Literal

import torch

Memory = Literal["gpu", "host", "pinned"]

_ATTRIBUTE = "_fa_ci_memory"


def memory_of(tensor: Any) -> Memory:
    return getattr(tensor, _ATTRIBUTE, "gpu")


def put(tensor: Any, memory: Memory) -> Any:
    if memory == "gpu":
        vars(tensor).pop(_ATTRIBUTE, None)
    else:
        setattr(tensor, _ATTRIBUTE, memory)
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
