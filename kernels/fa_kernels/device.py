"""Which GPU a tensor is on."""

import contextlib
import functools
import os
from typing import Any

import torch
import triton

from fa_kernels.tiles import Gpu

# Kernels run on the CPU, in Triton's interpreter or under fa-ci's emulation. Neither can run Gluon.
EMULATED = "1" in (os.environ.get("TRITON_INTERPRET"), os.environ.get("FA_CI_EMULATED"))
_STAY = contextlib.nullcontext()


@functools.cache
def gpu_of(device: torch.device) -> Gpu:
    if device.type != "cuda":
        return Gpu("cpu", "cpu", 1)
    found = torch.cuda.get_device_properties(device)
    if torch.version.hip:  # its capability can equal an NVIDIA GPU's: gfx90a says (9, 0), as an H100 does
        # An old torch does not name the architecture.
        arch = getattr(found, "gcnArchName", None) or triton.runtime.driver.active.get_current_target().arch
        return Gpu("rocm", arch.partition(":")[0], found.multi_processor_count)
    return Gpu("cuda", f"sm_{found.major}{found.minor}", found.multi_processor_count)


def current(tensor: torch.Tensor) -> Any:
    """Triton launches on the current device, whichever the tensors are on."""
    if tensor.is_cuda and tensor.device.index != torch.cuda.current_device():
        return torch.cuda.device(tensor.device)
    return _STAY
