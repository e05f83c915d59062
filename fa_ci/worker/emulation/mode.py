"""Sees every call of torch, and runs on the CPU what was meant for the GPU."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from fa_ci.worker.emulation import cpu_fallbacks, extensions, host_memory, unwritten
from fa_ci.worker.emulation.cuda import is_package
from fa_ci.worker.emulation.host_memory import Memory

_MOVES: dict[str, Memory] = {"cuda": "gpu", "cpu": "host", "pin_memory": "pinned"}
_MAY_MOVE = frozenset({*_MOVES, "to", "type_as"})
_READS = frozenset({"item", "tolist", "numpy", "__array__", "__bool__", "__float__", "__int__", "equal", "allclose"})
# These say nothing of a tensor's values or place. They are most of all calls, so they take a short way.
_DESCRIPTIONS = frozenset(
    {
        "shape",
        "dtype",
        "ndim",
        "requires_grad",
        "layout",
        "size",
        "stride",
        "dim",
        "numel",
        "is_contiguous",
        "element_size",
        "is_floating_point",
    }
)
_PROPERTY = type(torch.Tensor.shape)
_OPERATORS = (torch._ops.OpOverload, torch._ops.OpOverloadPacket)
_is_tracing = getattr(torch.compiler, "is_dynamo_compiling", torch._utils.is_compiling)


def is_gpu(device: Any) -> bool:
    if isinstance(device, str):
        return device.partition(":")[0] == "cuda"
    return type(device) is int or (isinstance(device, torch.device) and device.type == "cuda")


def on_cpu(device: Any) -> Any:
    return "cpu" if is_gpu(device) else device


class CudaIsCpu(TorchFunctionMode):
    default_is_gpu = False  # after `torch.set_default_device("cuda")`
    # The sanitizer replaces this.
    around_each_call: Any = staticmethod(lambda name, args, kwargs, caller, call: call(args, kwargs))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if _is_tracing():  # Dynamo reads this method too, and can follow nothing more
            return _call(func, name, args, kwargs)
        if isinstance(func, _OPERATORS):
            extensions.refuse_compiled_operator(func, args, kwargs)
            return _call(func, name, args, kwargs)
        if name in _DESCRIPTIONS or (
            name == "__get__" and func.__self__.__class__ is _PROPERTY and func.__self__.__name__ in _DESCRIPTIONS
        ):
            return func(*args, **kwargs)
        if name in _READS:
            unwritten.note_read()
        caller = sys._getframe(1)
        result = self.around_each_call(name, args, kwargs, caller, functools.partial(_call, func, name))
        if name == "__set__" and func.__self__.__name__ == "data":  # how a module moves its parameters
            host_memory.put(args[0], host_memory.memory_of(args[1]))
        elif name == "is_pinned":
            return host_memory.memory_of(args[0]) == "pinned"
        elif (
            not _stays_on_the_gpu(name, args, kwargs)
            and isinstance(result, (torch.Tensor, tuple, list))
            and name != "tolist"
        ):
            result = _placed(result, name, args, kwargs, by_package=is_package(caller))
        return result


def is_on() -> bool:
    return any(isinstance(mode, CudaIsCpu) for mode in torch.overrides._get_current_function_mode_stack())


def in_mode(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap what torch calls with the mode off: in another thread, in `backward` or behind an operator."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if is_on():
            return function(*args, **kwargs)
        with CudaIsCpu():
            return function(*args, **kwargs)

    return wrapper


def _call(func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    kwargs = dict(kwargs)
    if func is not torch.device and "device" in kwargs:
        kwargs["device"] = on_cpu(kwargs["device"])
    if kwargs.get("pin_memory"):
        kwargs["pin_memory"] = False
    if name in ("cuda", "pin_memory") and isinstance(args[0], torch.Tensor):
        return args[0]
    if name == "to" and len(args) > 1:
        args = (args[0], on_cpu(args[1]), *args[2:])
    elif name == "_parse_to" and args:
        args = (on_cpu(args[0]), *args[1:])
    return cpu_fallbacks.call(func, name, args, kwargs)


def _stays_on_the_gpu(name: str, args: Any, kwargs: dict[str, Any]) -> bool:
    """Recognise the usual call quickly: it names no device, and its first argument is the GPU's."""
    if name in _MAY_MOVE or "device" in kwargs or not args:
        return False
    return type(args[0]) is torch.Tensor and host_memory.memory_of(args[0]) == "gpu"


def _placed(result: Any, name: str, args: Any, kwargs: dict[str, Any], *, by_package: bool) -> Any:
    """Note where the result would be. A move between the host and the GPU makes a copy."""
    memory = _asked_for(name, args, kwargs, by_package=by_package)
    if memory and args and result is args[0] and (host_memory.memory_of(result) == "gpu") != (memory == "gpu"):
        return host_memory.put(result.clone(), memory)
    if memory == "pinned" and isinstance(result, torch.Tensor):
        return host_memory.put(result, memory)
    if memory == "gpu" or (memory is None and host_memory.any_on_gpu(args, kwargs)):
        return result
    inputs = host_memory.tensors_in([*args, *kwargs.values()])
    if memory is None and not inputs and (CudaIsCpu.default_is_gpu or not by_package):
        return result
    is_pinned = kwargs.get("pin_memory") or any(host_memory.memory_of(each) == "pinned" for each in inputs)
    for tensor in host_memory.tensors_in(result):
        if not any(tensor is each for each in inputs):
            host_memory.put(tensor, "pinned" if is_pinned else "host")
    return result


def _asked_for(name: str, args: Any, kwargs: dict[str, Any], *, by_package: bool) -> Memory | None:
    """Return the memory that the call names, if it names one."""
    device = kwargs.get("device")
    if name in _MOVES:
        return _MOVES[name] if by_package or name != "cpu" else None
    if name in ("to", "type_as") and len(args) > 1 and not isinstance(args[1], torch.dtype):
        if isinstance(args[1], torch.Tensor):
            return "gpu" if host_memory.memory_of(args[1]) == "gpu" else "host"
        device = args[1]
    if device is None:
        return None
    # torch's own code takes every tensor for the CPU's, so when it says "cpu" it may mean the GPU.
    return "host" if by_package and str(device).startswith("cpu") else "gpu"
