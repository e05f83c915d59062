"""Has torch multiply matrices of halves in fp32, and round once, as a GPU's matrix units do.

Most CPUs have no instructions for halves, and torch then takes up to 60 times as long. A test's own reference would
cost far more than its kernels. This is done in torch's dispatcher, so that it covers `einsum` and backward passes too,
and so that a test which records torch's operations sees those that it would see on a GPU.
"""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import torch

from fa_ci.worker.skipping import unwritten

_HALVES = (torch.float16, torch.bfloat16)
# While kernels are only compiled no value counts, so a product of more multiplications is skipped as a launch is.
_MOST_WORK_WHILE_COMPILING = 1 << 31
_libraries: list[Any] = []  # a library's kernels are removed when it is freed


class _Product:
    """The CPU's kernels for one of `mm`, `bmm`, `addmm` and `baddbmm`."""

    most_work = math.inf

    def __init__(self, name: str) -> None:
        self._name, self._operator = name, getattr(torch.ops.aten, name)
        self._can_replace_out = hasattr(torch.library, "get_kernel")  # else torch's own would be out of reach
        self._torchs_own: Callable[..., Any] = self._operator.out
        if self._can_replace_out:
            kernel = torch.library.get_kernel(f"aten::{name}.out", "CPU")
            self._torchs_own = functools.partial(kernel.call_boxed, torch._C.DispatchKeySet(torch._C.DispatchKey.CPU))

    def kernels(self) -> dict[str, Callable[..., Any]]:
        found: dict[str, Callable[..., Any]] = {self._name: self._multiply}
        if self._can_replace_out:
            found[f"{self._name}.out"] = self._multiply
        if "add" in self._name:
            found[f"{self._name}_"] = lambda *tensors, **factors: self._multiply(*tensors, **factors, out=tensors[0])
        for overload in {"dtype", "dtype_out"} & set(self._operator.overloads()):  # torch has these for a GPU alone
            found[f"{self._name}.{overload}"] = self._to_a_dtype
        return found

    def _multiply(self, *tensors: Any, out: Any = None, **factors: Any) -> Any:
        with torch._C.DisableTorchFunction():
            dtype, (left, right) = tensors[-1].dtype, tensors[-2:]
            is_valid = left.dtype == dtype and left.dim() > 1 and right.dim() > 1 and left.shape[-1] == right.shape[-2]
            if is_valid and out is None and left.numel() * right.shape[-1] > self.most_work:
                unwritten.note_launch()
                return left.new_zeros(*left.shape[:-1], right.shape[-1])
            if dtype in _HALVES and all(each.dtype == dtype for each in (*tensors, out) if each is not None):
                return self._to_a_dtype(*tensors, dtype, out=out, **factors)
            return self._torchs_own(*tensors, **factors, out=tensors[-2].new_empty(0) if out is None else out)

    def _to_a_dtype(self, *arguments: Any, out: Any = None, **factors: Any) -> Any:
        *tensors, dtype = arguments
        with torch._C.DisableTorchFunction():
            wide = [each.float() for each in tensors]
            result = self._torchs_own(*wide, **factors, out=wide[-1].new_empty(0))
            if out is None:
                return result.to(dtype)
            return (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)


def install(*, skips_large_ones: bool) -> None:
    _Product.most_work = _MOST_WORK_WHILE_COMPILING if skips_large_ones else math.inf
    _libraries.append(torch.library.Library("aten", "IMPL"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is overridden
        for product in map(_Product, ("mm", "bmm", "addmm", "baddbmm")):
            for name, kernel in product.kernels().items():
                _libraries[0].impl(name, kernel, "CPU")
