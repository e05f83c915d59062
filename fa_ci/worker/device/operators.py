"""Sends the GPU's tensors to an operator's CUDA kernel, even where the operator has one for the CPU.

To torch's dispatcher every tensor is the CPU's. So one function is registered for the CPU, and it chooses.
`torch.library.custom_op` and `register_kernel` both end in `Library.impl`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from fa_ci.worker.device import extensions, host_memory
from fa_ci.worker.device.mode import in_mode

Kernel = Callable[..., Any]

_FOR_ANY_DEVICE = ("", "CompositeExplicitAutograd", "CompositeImplicitAutograd")
_FAMILIES = ("", "Autograd", "Autocast")
_has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key


def install() -> None:
    implement = torch.library.Library.impl
    kernels_by_operator: dict[str, dict[str, Kernel]] = {}

    def impl(library: Any, op_name: Any, fn: Kernel, dispatch_key: str = "", **options: Any) -> None:
        key = dispatch_key or library.dispatch_key
        if library.ns in extensions.TORCHS_NAMESPACES or fn is torch.library.fallthrough_kernel:
            return implement(library, op_name, fn, dispatch_key, **options)
        name = f"{library.ns}::{(op_name if isinstance(op_name, str) else op_name.name()).rpartition('::')[2]}"
        kernels = kernels_by_operator.setdefault(name, {})
        if key in _FOR_ANY_DEVICE:
            kernels["any"] = in_mode(fn)
            return implement(library, op_name, kernels["any"], dispatch_key, **options)
        family = next((each for each in _FAMILIES if key in (f"{each}CPU", f"{each}CUDA")), None)
        if family is None or key.endswith("CUDA"):
            implement(library, op_name, fn, dispatch_key, **options)
        if family is not None:
            kernels[key] = in_mode(fn)
            if key == "CUDA":
                extensions.OPERATORS_IN_PYTHON.add(name.partition(".")[0])
            if not torch._C._dispatch_has_kernel(name) or not _has_kernel(name, f"{family}CPU"):
                implement(library, op_name, _chooser(name, kernels, family), f"{family}CPU", **options)
        return None

    torch.library.Library.impl = impl


def _chooser(name: str, kernels: dict[str, Kernel], family: str) -> Kernel:
    def choose(*args: Any, **kwargs: Any) -> Any:
        has_tensors = bool(host_memory.tensors_in([*args, *kwargs.values()]))
        device, other = ("CPU", "CUDA") if has_tensors and not host_memory.any_on_gpu(args, kwargs) else ("CUDA", "CPU")
        kernel = kernels.get(f"{family}{device}") or kernels.get("any")
        if kernel is None and device == "CPU" and not family:
            raise NotImplementedError(f"{name} has no kernel for tensors on the CPU")
        # A tensor of unknown origin counts as the GPU's, so an operator for the CPU alone must take it.
        return (kernel or kernels[f"{family}{other}"])(*args, **kwargs)

    return choose
