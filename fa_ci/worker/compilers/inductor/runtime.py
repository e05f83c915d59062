"""What Inductor and its generated code need of torch's CUDA side."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import os
from typing import Any

import torch

_CPU, _CUDA, _FPGA, _META = 0, 1, 7, 14  # in c10's table of devices


@functools.cache
def install() -> None:
    _lend_the_device_guard()
    guards = torch._C._dynamo.guards
    guards._empty_strided_cuda = guards._empty_strided_cpu
    torch._C._cuda_getCurrentRawStream = lambda index: 0
    torch.cuda._DeviceGuard = contextlib.nullcontext
    # Two objects, because Dynamo keys a table by them.
    torch.cuda._exchange_device = lambda index: 0
    torch.cuda._maybe_exchange_device = lambda index: 0
    interface: Any = importlib.import_module("torch._dynamo.device_interface").CudaInterface
    interface.exchange_device = interface.maybe_exchange_device = staticmethod(lambda index: 0)
    interface.get_raw_stream = staticmethod(lambda index: 0)
    helpers: Any = importlib.import_module("torch._inductor.runtime.triton_helpers")
    helpers.set_driver_to_gpu = lambda: None  # which keeps fa-ci's stand-in


def _lend_the_device_guard() -> None:
    """`copy_` and indexing take a device guard even for a fake tensor. CUDA gets the CPU's, which does nothing."""
    c10 = ctypes.CDLL(os.path.join(os.path.dirname(torch.__file__), "lib", "libc10.so"))
    guards = (ctypes.c_void_p * (_META + 1)).in_dll(c10, "_ZN3c104impl26device_guard_impl_registryE")
    if not guards[_CPU] or guards[_FPGA] or not guards[_META]:  # every build has these two, and none has the other
        raise RuntimeError("c10's table of device guards has another layout, so it is not safe to write to it")
    guards[_CUDA] = guards[_CPU]
