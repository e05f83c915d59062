"""Works out in which memory the result of a call of torch would be."""

from __future__ import annotations

from collections.abc import Sequence
from types import FrameType
from typing import Any, Literal

import torch

from fa_ci.records.ownership import is_outside_torch
from fa_ci.worker.device import host_memory, storages
from fa_ci.worker.device.host_memory import Memory

MOVES: dict[str, Memory] = {"cuda": "gpu", "cpu": "host", "pin_memory": "pinned"}
# A tensor among their arguments is only a size or a value to them.
FACTORIES = frozenset(
    {
        *("empty", "empty_strided", "zeros", "ones", "full", "eye", "arange", "linspace", "logspace"),
        *("rand", "randn", "randint", "randperm", "tril_indices", "triu_indices", "tensor", "as_tensor", "asarray"),
    }
)
UNWRITTEN = frozenset({"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"})
# Their results need not be where their first argument is.
_ANYWHERE = frozenset({"grad", "type", "_pack_padded_sequence", "_pad_packed_sequence"})
# What a module's `to` passes on to its tensors in place of the device that it was given.
FOR_THE_GPU, FOR_THE_HOST = torch.device("cpu"), torch.device("cpu")

_Asked = Memory | Literal["unknown"] | None


def is_gpu(device: Any) -> bool:
    if isinstance(device, str):
        return device.partition(":")[0] == "cuda"
    return type(device) is int or (isinstance(device, torch.device) and device.type == "cuda")


def _is_a_module(caller: FrameType) -> bool:
    return str(caller.f_globals.get("__name__")).startswith("torch.nn.modules.")


def placed(
    result: Any, name: str, args: Any, kwargs: dict[str, Any], caller: FrameType, *, default_is_gpu: bool
) -> Any:
    """Note where the result would be. A move between the host and the GPU makes a copy."""
    if asked := _asked_for(name, args, kwargs, caller):
        return _moved(result, args[0] if args else None, None if asked == "unknown" else asked, kwargs)
    is_made = name in FACTORIES and not (name.endswith(("tensor", "asarray")) and args and torch.is_tensor(args[0]))
    inputs = [] if is_made else host_memory.tensors_in([*args, *kwargs.values()])
    if inputs:
        memory = None if name in _ANYWHERE else _of_inputs(inputs)
    else:
        memory = "host" if not default_is_gpu and (is_outside_torch(caller) or _is_a_module(caller)) else None
    if memory:
        note(result, "pinned" if kwargs.get("pin_memory") else memory)
    return result


def note(result: Any, memory: Memory) -> None:
    for tensor in host_memory.tensors_in(result):
        if host_memory.known_memory_of(tensor) is None:
            host_memory.put(tensor, memory)


def _of_inputs(inputs: Sequence[Any]) -> Memory | None:
    memories = [host_memory.known_memory_of(each) for each in inputs]
    if all(each in ("host", "pinned") for each in memories):
        return "pinned" if "pinned" in memories else "host"
    is_a_number = memories[0] == "host" and inputs[0].dim() == 0
    return "gpu" if memories[is_a_number] == "gpu" else None


def _moved(result: Any, source: Any, memory: Memory | None, kwargs: dict[str, Any]) -> Any:
    if not isinstance(result, torch.Tensor):
        return result
    if memory == "host" and kwargs.get("pin_memory"):
        memory = "pinned"
    if not isinstance(source, torch.Tensor) or storages.number_of(source) != storages.number_of(result):
        return host_memory.put(result, memory)
    before = host_memory.known_memory_of(source)
    if (before in ("host", "pinned")) != (memory in ("host", "pinned")):
        return host_memory.put(result.clone(), memory)
    # One of unknown origin may be the host's, and a GPU would then have left it there.
    return result if before is None or memory == "host" else host_memory.put(result, memory)


def _asked_for(name: str, args: Any, kwargs: dict[str, Any], caller: FrameType) -> _Asked:
    """Return the memory that the call names, if it names one."""
    device = kwargs.get("device")
    if name == "cpu" and not (is_outside_torch(caller) or _is_a_module(caller)):
        return "host" if host_memory.memory_of(args[0]) != "gpu" else "unknown"
    if name in MOVES:
        return MOVES[name]
    if name in ("to", "type_as") and len(args) > 1 and args[1] is not None and not isinstance(args[1], torch.dtype):
        if isinstance(args[1], torch.Tensor):
            other = host_memory.known_memory_of(args[1])
            return "host" if other == "pinned" else other or "unknown"
        device = args[1]
    if device is None:
        return None
    if device is FOR_THE_GPU or (is_gpu(device) and device is not host_memory.PRESUMED_GPU):
        return "gpu"
    # torch's own code takes every tensor for the CPU's, so when it says "cpu" it may mean the GPU.
    return (
        "host" if device is FOR_THE_HOST or (is_outside_torch(caller) and str(device).startswith("cpu")) else "unknown"
    )
