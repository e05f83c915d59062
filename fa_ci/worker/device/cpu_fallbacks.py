"""Computes in fp32 what torch offers in half precision on a GPU alone, or less exactly on the CPU."""

from __future__ import annotations

from typing import Any

import torch

_HALVES = (torch.float16, torch.bfloat16)
# A GPU sums their gradients in fp32, and the CPU in the halves themselves.
NORMS = frozenset({"layer_norm", "group_norm"})


def call(func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    try:
        return func(*args, **kwargs)
    except RuntimeError as error:
        # The CPU side of an old torch lacks many operations in half precision.
        if "not implemented for 'Half'" not in str(error) and "not implemented for 'BFloat16'" not in str(error):
            raise
        return _in_float32(func, name, args, kwargs, error)


def call_a_norm(func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    is_narrow = bool(args) and getattr(args[0], "dtype", None) in _HALVES
    return _in_float32(func, name, args, kwargs, RuntimeError()) if is_narrow else func(*args, **kwargs)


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
