"""Raises what a GPU machine raises for a call of torch that the CPU would carry out."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from types import FrameType
from typing import Any

import torch

from fa_ci.worker.device import host_memory, placing

# These take their tensors from both sides.
_TAKE_BOTH = frozenset(
    {
        *("copy_", "to", "type_as", "expand_as", "view_as", "reshape_as", "resize_as_", "new_tensor", "new", "set_"),
        *("backward", "grad", "__set__", "is_set_to", "is_same_size", "result_type", "broadcast_tensors"),
        *(
            "split",
            "split_with_sizes",
            "tensor_split",
            "ctc_loss",
            "lstm",
            "gru",
            "rnn_tanh",
            "rnn_relu",
            "module_load",
        ),
        *("atleast_1d", "atleast_2d", "atleast_3d", "view", "reshape", "expand", "repeat", "roll"),
        *placing.FACTORIES,
    }
)
_INDEXING = frozenset({"__getitem__", "__setitem__", "index_put", "index_put_"})
# To any other function, a tensor of one element can be a plain number.
_ARITHMETIC = frozenset(
    {
        *("add", "sub", "rsub", "mul", "div", "truediv", "true_divide", "floordiv", "floor_divide", "pow", "mod"),
        *("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "xor", "maximum", "minimum", "cat", "stack"),
    }
)
_PRODUCTS = frozenset({"matmul", "__matmul__", "mm", "bmm"})
_INTEGERS = (torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64)
# These pass the package's tensors on as they are. The rest of torch would move them first, if it knew their devices.
_PASS_THEM_ON = ("torch.overrides", "torch._tensor", "torch.functional", "torch.nn.functional", "torch.nn.modules.")

# A generator takes no attribute and no weak reference, so the latest are kept alive to be known again.
_generators_of_the_host: collections.deque[Any] = collections.deque(maxlen=64)


def note_the_hosts(generator: Any) -> None:
    _generators_of_the_host.append(generator)


def check(name: str, args: Any, kwargs: dict[str, Any], inputs: Sequence[Any], caller: FrameType) -> None:
    memories = [host_memory.known_memory_of(each) for each in inputs]
    error = _of_the_device(name, args, kwargs) or _of_the_generator(kwargs, memories)
    if "gpu" in memories and not error and not kwargs.get("force"):  # which lets `numpy` copy
        error = _of_the_gpus_tensor(name, inputs[0]) or _of_a_mixture(name, args, inputs, memories)
    if error and _is_asked_by_the_package(caller):
        raise error


def _is_asked_by_the_package(caller: FrameType) -> bool:
    frame: FrameType | None = caller
    while frame and (module := str(frame.f_globals.get("__name__"))).startswith(_PASS_THEM_ON):
        frame = frame.f_back
    if frame and module == "torch.testing._comparison":  # `assert_close` compares the devices unless it is told not to
        return bool(getattr(frame.f_locals.get("self"), "check_device", False))
    return not module.startswith(
        ("torch.", "triton.", "fa_ci.worker.device", "fa_ci.worker.sanitizer", "fa_ci.worker.measuring")
    )


def _of_the_device(name: str, args: Any, kwargs: dict[str, Any]) -> Exception | None:
    device = args[1] if name in ("to", "cuda") and len(args) > 1 else kwargs.get("device")
    if device is None or not placing.is_gpu(device):
        return None
    index = device if type(device) is int else torch.device(device).index
    return RuntimeError(f"CUDA error: invalid device ordinal. There is one GPU, and no {device}") if index else None


def _of_the_generator(kwargs: dict[str, Any], memories: Sequence[Any]) -> Exception | None:
    if "generator" not in kwargs or not any(kwargs["generator"] is each for each in _generators_of_the_host):
        return None
    device = kwargs.get("device")
    is_on_gpu = memories[:1] == ["gpu"] if device is None else placing.is_gpu(device)
    if is_on_gpu and device is not host_memory.PRESUMED_GPU:
        return RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    return None


def _of_the_gpus_tensor(name: str, tensor: Any) -> Exception | None:
    if name in ("numpy", "__array__"):
        return TypeError(
            "can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() to copy it to the host first."
        )
    if name == "pin_memory":
        return RuntimeError("cannot pin a tensor of the GPU: only dense CPU tensors can be pinned")
    if name in _PRODUCTS and tensor.dtype in _INTEGERS and tensor.numel():
        return RuntimeError(f"a matrix product on the GPU is not implemented for {tensor.dtype}")
    return None


def _of_a_mixture(name: str, args: Any, inputs: Sequence[Any], memories: Sequence[Any]) -> Exception | None:
    hosts = [each for each, memory in zip(inputs, memories, strict=True) if memory in ("host", "pinned")]
    if not hosts or name in _TAKE_BOTH or (name.startswith("_") and not name.startswith("__")):
        return None
    if name in _INDEXING:
        return _of_indexing(args)
    gpus = [each for each, memory in zip(inputs, memories, strict=True) if memory == "gpu"]
    if name.strip("_") in _ARITHMETIC or name.strip("_")[1:] in _ARITHMETIC:  # the latter as in `__iadd__`
        is_mixed = any(each.dim() and each.numel() for each in hosts)
    else:
        is_mixed = any(each.numel() > 1 for each in hosts) and any(each.dim() for each in gpus)
    return _mixed(name) if is_mixed else None


def _of_indexing(args: Any) -> Exception | None:
    """The GPU's tensors take the host's indices. A store into a slice is a copy, which goes either way."""
    indices = [each for each in host_memory.tensors_in(args[1]) if each.dim()]
    memory = host_memory.known_memory_of(args[0])
    if memory in ("host", "pinned") and any(host_memory.known_memory_of(each) == "gpu" for each in indices):
        return RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
    values = [each for each in host_memory.tensors_in(args[2:3]) if each.numel() > 1]
    sides = {host_memory.known_memory_of(each) for each in (args[0], *values)} - {None}
    return _mixed("index_put") if indices and "gpu" in sides and len(sides) > 1 else None


def _mixed(name: str) -> Exception:
    return RuntimeError(
        f"Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu! (in {name})"
    )
