"""Lets code that says `device="cuda"` run on CPU tensors and see the target's GPU.

Only the package is told so. torch and Triton themselves get the truth: they would act on the answer
and reach for a driver.
"""

from __future__ import annotations

import functools
import sys
import threading
from types import FrameType, ModuleType
from typing import Any

import torch

from fa_ci.records.ownership import is_outside_torch
from fa_ci.records.targets import Emulation
from fa_ci.worker.device import cuda, half_products, host_memory, operators, refusing
from fa_ci.worker.device.mode import CudaIsCpu, in_mode, is_on, keep_dynamo_out, on_cpu
from fa_ci.worker.device.placing import is_gpu
from fa_ci.worker.startup.hooks import after_import

# `custom_fwd` casts only the tensors that are on the device which the package names.
_TOLD_TOO = ("torch.amp.autocast_mode", "torch.cuda.amp.autocast_mode")


def _patch_tensor() -> None:
    device, gpu = torch.Tensor.device, torch.device("cuda", 0)

    def device_for(caller: FrameType, tensor: Any) -> Any:
        with torch._C.DisableTorchFunction():  # a mode would route the question back to the property below
            real = device.__get__(tensor)
        is_told = is_outside_torch(caller) or caller.f_globals.get("__name__") in _TOLD_TOO
        if not is_told or real.type != "cpu":
            return real
        memory = host_memory.known_memory_of(tensor)
        return host_memory.PRESUMED_GPU if memory is None else gpu if memory == "gpu" else real

    torch.Tensor.device = property(lambda tensor: device_for(sys._getframe(1), tensor))
    torch.Tensor.is_cuda = property(lambda tensor: device_for(sys._getframe(1), tensor).type == "cuda")
    torch.Tensor.is_cpu = property(lambda tensor: device_for(sys._getframe(1), tensor).type == "cpu")
    torch.Tensor.get_device = lambda tensor: 0 if device_for(sys._getframe(1), tensor).type == "cuda" else -1
    torch.Tensor.record_stream = lambda tensor, stream: None


def _patch_fake_tensor(module: Any) -> None:
    """A fake tensor has a `device` of its own. With the mode off, nothing would turn the answer back into the CPU."""
    real = module.FakeTensor.device

    def device(tensor: Any) -> Any:
        found, caller = real.fget(tensor), sys._getframe(1)
        is_told = found.type == "cpu" and is_outside_torch(caller) and is_on()
        return host_memory.PRESUMED_GPU if is_told and host_memory.memory_of(tensor) == "gpu" else found

    module.FakeTensor.device = property(device, real.fset)


def _patch_from_numpy() -> None:
    """Mark what `torch.from_numpy` returns as the host's, because no mode sees that call."""
    real = torch.from_numpy

    @functools.wraps(real)
    def from_numpy(array: Any) -> Any:
        return host_memory.put(real(array), "host" if is_outside_torch(sys._getframe(1)) else None)

    torch.from_numpy = from_numpy


def _patch_default_device() -> None:
    set_default, get_default = torch.set_default_device, getattr(torch, "get_default_device", None)

    def set_default_device(device: Any) -> None:
        CudaIsCpu.default_is_gpu = is_gpu(device)
        set_default(None if is_gpu(device) else device)

    def get_default_device() -> Any:
        return torch.device("cuda", 0) if CudaIsCpu.default_is_gpu and is_outside_torch(sys._getframe(1)) else real()

    torch.set_default_device = set_default_device
    if get_default:
        real = get_default
        torch.get_default_device = get_default_device


def _patch_generator() -> None:
    real = torch.Generator

    class AnyGenerator(type(real)):  # type: ignore[misc]
        def __call__(cls, device: Any = "cpu") -> Any:
            generator = real(on_cpu(device))
            if is_outside_torch(sys._getframe(1)) and not is_gpu(device):
                refusing.note_the_hosts(generator)
            return generator

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, real)

    torch.Generator = AnyGenerator("Generator", (real,), {"__module__": "torch"})


def _patch_autocast() -> None:
    """Enter the CPU's autocast together with CUDA's, which would leave CPU tensors alone."""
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


def _keep_the_mode_on() -> None:
    """Turn the mode on for good. A mode belongs to one thread, and is off while `backward` runs."""
    backward = torch.autograd.function.BackwardCFunction
    backward.apply = in_mode(backward.apply)
    if hasattr(torch.autograd, "_engine_run_backward"):  # also covers hooks, and what a checkpoint runs again
        torch.autograd._engine_run_backward = in_mode(torch.autograd._engine_run_backward)
    thread: Any = threading.Thread
    thread._bootstrap_inner = in_mode(thread._bootstrap_inner)
    CudaIsCpu().__enter__()


def install(_: ModuleType, emulation: Emulation) -> None:
    cuda.install(emulation)
    half_products.install(skips_large_ones=emulation.mode == "compile")
    operators.install()
    _patch_tensor()
    after_import("torch._subclasses.fake_tensor", _patch_fake_tensor)
    after_import("torch._dynamo.eval_frame", keep_dynamo_out)
    _patch_from_numpy()
    _patch_default_device()
    _patch_generator()
    _patch_autocast()
    _keep_the_mode_on()
