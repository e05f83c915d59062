"""Lets code that says `device="cuda"` run on CPU tensors and see the target's GPU.

Only the package is told so. torch and Triton themselves get the truth: they would act on the answer
and reach for a driver.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from fa_ci.records.targets import Emulation
from fa_ci.worker import fake_cuda

_HALVES = (torch.float16, torch.bfloat16)


def is_gpu(value: Any) -> bool:
    if isinstance(value, str):
        return value.partition(":")[0] == "cuda"
    return isinstance(value, torch.device) and value.type == "cuda"


def _on_cpu(device: Any) -> Any:
    return "cpu" if is_gpu(device) or type(device) is int else device


class CudaIsCpu(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        name = getattr(func, "__name__", "")
        if func is not torch.device and "device" in kwargs:
            kwargs["device"] = _on_cpu(kwargs["device"])
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        if name in ("cuda", "pin_memory") and isinstance(args[0], torch.Tensor):
            return args[0]
        if name == "record_stream":
            return None
        if name in ("to", "_parse_to") and len(args) > (at := name == "to"):
            args = (*args[:at], _on_cpu(args[at]), *args[at + 1 :])
        try:
            return func(*args, **kwargs)
        except RuntimeError as error:
            # The CPU side of an old torch lacks many operations in half precision.
            if "not implemented for 'Half'" not in str(error) and "not implemented for 'BFloat16'" not in str(error):
                raise
            return _in_float32(func, name, args, kwargs, error)


def _in_float32(func: Any, name: str, args: Any, kwargs: dict[str, Any], error: RuntimeError) -> Any:
    narrow: list[Any] = []

    def widen(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return type(value)(map(widen, value))
        dtype = value.dtype if isinstance(value, torch.Tensor) else value
        if not any(dtype is half for half in _HALVES):
            return value
        narrow.append(dtype)
        return value.float() if isinstance(value, torch.Tensor) else torch.float32

    wide_args, wide_kwargs = widen(args), {key: widen(value) for key, value in kwargs.items() if key != "out"}
    if not narrow or name in ("backward", "grad"):
        raise error
    result = func(*wide_args, **wide_kwargs)
    if kwargs.get("out") is not None:
        return kwargs["out"].copy_(result)
    if name.endswith("_") and not name.endswith("__"):
        return args[0].copy_(result)

    def restore(value: Any) -> Any:
        return value.to(narrow[0]) if isinstance(value, torch.Tensor) and value.dtype == torch.float32 else value

    return type(result)(map(restore, result)) if isinstance(result, (list, tuple)) else restore(result)


def _in_mode(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with CudaIsCpu():
            return function(*args, **kwargs)

    return wrapper


def _patch_tensor() -> None:
    device, gpu = torch.Tensor.device, torch.device("cuda", 0)

    def real_device(tensor: Any) -> Any:
        with torch._C.DisableTorchFunction():  # a mode would route the question back to the property below
            return device.__get__(tensor)

    def seen_device(tensor: Any) -> Any:
        real = real_device(tensor)
        return gpu if real.type == "cpu" and fake_cuda.is_package(sys._getframe(1)) else real

    def is_cuda(tensor: Any) -> bool:
        return real_device(tensor).type == "cpu" and fake_cuda.is_package(sys._getframe(1))

    torch.Tensor.device = property(seen_device)
    torch.Tensor.is_cuda = property(is_cuda)
    torch.Tensor.get_device = lambda tensor: 0 if fake_cuda.is_package(sys._getframe(1)) else -1


def _patch_generator() -> None:
    real = torch.Generator

    class AnyGenerator(type(real)):  # type: ignore[misc]
        def __call__(cls, device: Any = "cpu") -> Any:
            return real(_on_cpu(device))

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, real)

    torch.Generator = AnyGenerator("Generator", (real,), {"__module__": "torch"})


def _patch_autocast() -> None:
    """CUDA's autocast would leave CPU tensors alone, so the CPU's is entered with it."""
    enter, leave = torch.autocast.__enter__, torch.autocast.__exit__

    def enter_both(self: Any) -> Any:
        self.on_cpu = torch.autocast("cpu", self.fast_dtype, self.wanted) if self.device == "cuda" else None
        if self.on_cpu:
            enter(self.on_cpu)
        return enter(self)

    def leave_both(self: Any, *error: Any) -> Any:
        leave(self, *error)
        return leave(self.on_cpu, *error) if self.on_cpu else False

    initialise = torch.autocast.__init__

    def remember(
        self: Any, device_type: str, dtype: Any = None, enabled: bool = True, cache_enabled: Any = None
    ) -> None:
        initialise(self, device_type, dtype, enabled and device_type != "cuda", cache_enabled)
        self.wanted = self._enabled = enabled if device_type == "cuda" else self._enabled

    torch.autocast.__init__, torch.autocast.__enter__, torch.autocast.__exit__ = remember, enter_both, leave_both


def _patch_library() -> None:
    """An operator registered for CUDA alone must take CPU tensors."""
    if hasattr(torch.library, "custom_op"):
        definition = torch._library.custom_ops.CustomOpDef
        register = definition.register_kernel

        def register_kernel(self: Any, device_types: Any, fn: Any = None, /) -> Any:
            if "cuda" not in ([device_types] if isinstance(device_types, str) else device_types or ()):
                return register(self, device_types, fn)
            return register(self, "cpu", _in_mode(fn)) if fn else functools.partial(register_kernel, self, "cuda")

        definition.register_kernel = register_kernel
    implement = torch.library.Library.impl

    def impl(self: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> Any:
        if (dispatch_key or self.dispatch_key) == "CUDA" and self.ns not in ("aten", "prims", "inductor"):
            with contextlib.suppress(RuntimeError):  # it has a CPU kernel of its own
                implement(self, op_name, _in_mode(fn), "CPU", **options)
        return implement(self, op_name, fn, dispatch_key, **options)

    torch.library.Library.impl = impl


def install(_: ModuleType, emulation: Emulation) -> None:
    assert emulation.target
    fake_cuda.install(emulation.target)
    _patch_tensor()
    _patch_generator()
    _patch_autocast()
    _patch_library()
    set_default = torch.set_default_device
    torch.set_default_device = lambda device: None if is_gpu(device) else set_default(device)
    # A mode belongs to one thread, and is off while `backward` runs.
    backward = torch.autograd.function.BackwardCFunction
    backward.apply = _in_mode(backward.apply)
    thread: Any = threading.Thread
    thread._bootstrap_inner = _in_mode(thread._bootstrap_inner)
    CudaIsCpu().__enter__()
