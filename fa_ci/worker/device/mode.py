"""Sees every call of torch, and runs on the CPU what was meant for the GPU."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from fa_ci.worker import pulse
from fa_ci.worker.device import cpu_fallbacks, extensions, host_memory, placing, refusing
from fa_ci.worker.device.placing import is_gpu
from fa_ci.worker.skipping import unwritten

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
_is_tracing = getattr(torch.compiler, "is_dynamo_compiling", None) or torch._utils.is_compiling
_set_dynamos_hook = torch._C._dynamo.eval_frame.set_eval_frame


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
        if name in _DESCRIPTIONS or (
            name == "__get__" and func.__self__.__class__ is _PROPERTY and func.__self__.__name__ in _DESCRIPTIONS
        ):
            return func(*args, **kwargs)
        dynamos_hook = _set_dynamos_hook(None)
        try:
            return self._emulate(func, name, args, kwargs, sys._getframe(1))
        finally:
            _set_dynamos_hook(dynamos_hook)

    def _emulate(self, func: Any, name: str, args: Any, kwargs: dict[str, Any], caller: FrameType) -> Any:
        if isinstance(func, _OPERATORS):
            extensions.refuse_compiled_operator(func, args, kwargs)
            with pulse.call:
                return _call(func, name, args, kwargs)
        if name in _READS:
            unwritten.note_read()
        refusing.check(name, args, kwargs, host_memory.tensors_in([*args, *kwargs.values()]), caller)
        with pulse.call:
            result = self.around_each_call(name, args, kwargs, caller, functools.partial(_call, func, name))
        if name == "is_pinned":
            return host_memory.memory_of(args[0]) == "pinned"
        if name == "_parse_to":
            return _marked_for_a_module(result, kwargs.get("device", args[0] if args else None))
        if isinstance(result, (torch.Tensor, tuple, list)) and name != "tolist":
            return placing.placed(result, name, args, kwargs, caller, default_is_gpu=self.default_is_gpu)
        return result


def keep_dynamo_out(eval_frame: ModuleType) -> None:
    """Where Dynamo leaves a function to eager PyTorch, it would compile the mode's own frames in its place.

    It cannot tell one property from another there, so `x.shape` would answer what `x.ndim` did.
    """
    eval_frame.skip_code(CudaIsCpu.__torch_function__.__code__)


def _marked_for_a_module(parsed: Any, device: Any) -> Any:
    """A module's `to` goes on to call that of each tensor, with a device that would always be the CPU."""
    if device is host_memory.PRESUMED_GPU or isinstance(device, torch.Tensor) or str(parsed[0]) != "cpu":
        return parsed
    return (placing.FOR_THE_GPU if is_gpu(device) else placing.FOR_THE_HOST, *parsed[1:])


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
    if name in cpu_fallbacks.NORMS and not _is_tracing():
        return cpu_fallbacks.call_a_norm(func, name, args, kwargs)
    return cpu_fallbacks.call(func, name, args, kwargs)
