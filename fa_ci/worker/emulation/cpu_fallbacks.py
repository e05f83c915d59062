"""Computes in fp32 what torch offers in half precision on a GPU alone."""

from __future__ import annotations

from typing import Any

import torch

_HALVES = (torch.float16, torch.bfloat16)
_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm")


def call(func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    if name in _PRODUCTS and ("out_dtype" in kwargs or isinstance(args[-1] if args else None, torch.dtype)):
        return _product_with_out_dtype(func, args, kwargs)
    if name in _PRODUCTS and _is_into_halves(args, kwargs.get("out")):  # `half_products` does not see these
        out = kwargs.pop("out")
        return out.copy_(func(*args, **kwargs))
    try:
        return func(*args, **kwargs)
    except RuntimeError as error:
        # The CPU side of an old torch lacks many operations in half precision.
        if "not implemented for 'Half'" not in str(error) and "not implemented for 'BFloat16'" not in str(error):
            raise
        return _in_float32(func, name, args, kwargs, error)


def _is_into_halves(factors: Any, out: Any) -> bool:
    if out is None or out.dtype not in _HALVES or len(factors) < 2 or factors[-1].dtype != out.dtype:
        return False
    return out.shape == (*factors[-2].shape[:-1], factors[-1].shape[-1])


def _product_with_out_dtype(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    dtype = kwargs.pop("out_dtype", None)
    if isinstance(args[-1], torch.dtype):
        *args, dtype = args
    out = kwargs.pop("out", None)
    result = func(*(each.to(dtype) for each in args), **kwargs)
    return result if out is None else out.copy_(result)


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
