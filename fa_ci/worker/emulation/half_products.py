"""Has torch multiply matrices of halves in fp32, and round once, as a GPU's matrix units do.

Most CPUs have no instructions for halves, and torch then takes up to 60 times as long. A test's own reference would
cost far more than its kernels. This is done in torch's dispatcher, so that it covers `einsum` and backward passes too.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import torch

_HALVES = (torch.float16, torch.bfloat16)
_libraries: list[Any] = []  # a library's kernels are removed when it is freed


def _kernel_for(name: str) -> Callable[..., Any]:
    into = getattr(torch.ops.aten, name).out  # it has a registration of its own, which stays torch's

    def multiply(*tensors: Any, **factors: Any) -> Any:
        dtype = tensors[-1].dtype
        if dtype not in _HALVES or any(each.dtype != dtype for each in tensors):
            return into(*tensors, **factors, out=tensors[-2].new_empty(0))
        wide = [each.float() for each in tensors]
        return into(*wide, **factors, out=wide[-1].new_empty(0)).to(dtype)

    def kernel(*tensors: Any, **factors: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return multiply(*tensors, **factors)

    return kernel


def _in_place(name: str) -> Callable[..., Any]:
    multiply, into = _kernel_for(name), getattr(torch.ops.aten, name).out

    def kernel(total: Any, *tensors: Any, **factors: Any) -> Any:
        with torch._C.DisableTorchFunction():
            if total.dtype in _HALVES:
                return total.copy_(multiply(total, *tensors, **factors))
            return into(total, *tensors, **factors, out=total)

    return kernel


def install() -> None:
    _libraries.append(torch.library.Library("aten", "IMPL"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is overridden
        for name in ("mm", "bmm", "addmm", "baddbmm"):
            _libraries[0].impl(name, _kernel_for(name), "CPU")
        for name in ("addmm", "baddbmm"):
            _libraries[0].impl(f"{name}_", _in_place(name), "CPU")
