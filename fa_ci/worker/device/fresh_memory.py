"""While kernels are only compiled, gives new tensors harmless values, since no launch will write them.

Whatever lay in their memory would else stop a program at random, as an index that is out of range.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

import numpy as np
import torch

from fa_ci.records.targets import Emulation
from fa_ci.worker.device import placing, storages
from fa_ci.worker.device.mode import CudaIsCpu

_MOST_BYTES = 64 << 20  # a larger tensor gets new pages, which hold zeros and take no memory until they are written
_ONES: dict[Any, Any] = {
    torch.float16: np.float16(1),
    torch.bfloat16: np.uint16(0x3F80),  # numpy has no such type
    torch.float32: np.float32(1),
    torch.float64: np.float64(1),
}


def install(_: ModuleType, emulation: Emulation) -> None:
    CudaIsCpu.around_each_call = staticmethod(_around)
    guards = torch._C._dynamo.guards
    if allocate := getattr(guards, "_empty_strided_cpu", None):  # for the code that Inductor writes
        guards._empty_strided_cpu = lambda *arguments: _filled(allocate(*arguments))


def _around(name: str, args: Any, kwargs: dict[str, Any], caller: FrameType, call: Callable[..., Any]) -> Any:
    result = call(args, kwargs)
    return _filled(result) if name in placing.UNWRITTEN and kwargs.get("out") is None else result


def _filled(tensor: Any) -> Any:
    """Zero is an index of every axis, and one is a number to divide by."""
    with storages.unseen():
        if storages.is_plain(tensor) and tensor.untyped_storage().nbytes() <= _MOST_BYTES:
            value = _ONES.get(tensor.dtype, np.uint8(0))
            storages.bytes_of(tensor.untyped_storage()).view(value.dtype).fill(value)
    return tensor
