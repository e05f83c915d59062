"""Mends Triton's interpreter where it is silently wrong or refuses what a GPU accepts.

It keeps bf16 as uint16 and computes on those bits as if they were integers, and it narrows to bf16 by
cutting bits off. Here every operation on bf16 runs in fp32 and is rounded to the nearest even value.
"""

from __future__ import annotations

import functools
import inspect
import os
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import triton.language as tl

from fa_ci.records.events import emit
from fa_ci.records.targets import Emulation
from fa_ci.worker.compat import literals
from fa_ci.worker.hooks import after_import

# Options of one vendor's compiler. A launch that passes them fails on the other's GPUs.
_ROCM_OPTIONS = ("waves_per_eu", "matrix_instr_nonkdim", "kpack", "instruction_sched_variant", "schedule_hint")


def widen(bits: Any) -> Any:
    return (np.asarray(bits).astype(np.uint32) << 16).view(np.float32)


def narrow(values: Any) -> Any:
    values = np.asarray(values, dtype=np.float32)
    bits = values.view(np.uint32)
    rounded = (bits + (0x7FFF + ((bits >> 16) & 1))) >> 16
    return np.where(np.isnan(values), 0x7FC0, rounded).astype(np.uint16)


def install(interpreter: ModuleType, emulation: Emulation) -> None:
    _mend_bf16(interpreter)
    _mend_language(interpreter)
    _mend_launch(interpreter, emulation)
    literals.mend(interpreter)
    after_import("triton", _mend_autotuner)  # the interpreter can be imported before the autotuner is


def _mend_bf16(interpreter: ModuleType) -> None:
    builder, handle = interpreter.InterpreterBuilder, interpreter.TensorHandle

    def is_bf16(value: Any) -> bool:
        return isinstance(value, handle) and value.dtype.scalar == tl.bfloat16 and value.data.dtype == np.uint16

    def wide(value: Any) -> Any:
        return handle(widen(value.data), tl.float32) if is_bf16(value) else value

    def in_float32(method: Callable[..., Any], keeps_type: bool) -> Callable[..., Any]:
        def wrapper(self: Any, *args: Any) -> Any:
            if not any(map(is_bf16, args)):
                return method(self, *args)
            result = method(self, *map(wide, args))
            narrows = keeps_type and result.data.dtype == np.float32
            return handle(narrow(result.data), tl.bfloat16) if narrows else result

        return wrapper

    for name in ("binary_op", "unary_op", "create_fma", "create_clampf", "create_rsqrt", "create_fneg"):
        if hasattr(builder, name):
            setattr(builder, name, in_float32(getattr(builder, name), keeps_type=True))
    builder.create_dot = in_float32(builder.create_dot, keeps_type=False)

    def casting(method: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(self: Any, source: Any, to: Any, *rounding: Any) -> Any:
            towards_zero = any("RTZ" in str(mode) for mode in rounding)
            if to.scalar == tl.bfloat16 and not towards_zero and source.dtype.scalar.primitive_bitwidth != 8:
                return handle(narrow(wide(source).data), tl.bfloat16)
            if is_bf16(source) and to.scalar.primitive_bitwidth != 8:
                return handle(widen(source.data).astype(interpreter._get_np_dtype(to)), to.scalar)
            return method(self, wide(source), to, *rounding)

        return wrapper

    builder.cast_impl = casting(builder.cast_impl)
    builder.create_fp_to_fp = casting(builder.create_fp_to_fp)
    builder.get_bf16 = lambda self, value: handle(narrow([value]), tl.bfloat16)


def _mend_language(interpreter: Any) -> None:
    patch_tensor = interpreter._patch_lang_tensor

    def patch_index(tensor: Any, *scope: Any) -> None:
        patch_tensor(tensor, *scope)
        tensor.__index__ = lambda self: int(self.handle.data.item())  # numpy 2.4 refuses `int` of a 1-d array

    interpreter._patch_lang_tensor = patch_index

    # A float argument stays Python's, with none of a tensor's methods.
    convert = interpreter._implicit_cvt

    def convert_floats(value: Any) -> Any:
        if type(value) is not float:
            return convert(value)
        return tl.tensor(interpreter.TensorHandle(np.array([value], dtype=np.float32), tl.float32), tl.float32)

    interpreter._implicit_cvt = convert_floats

    # A comparison keeps its operands' type, so a scalar one turns into integers when it is broadcast.
    binary_op = interpreter.InterpreterBuilder.binary_op

    def typed_binary_op(self: Any, *args: Any) -> Any:
        result = binary_op(self, *args)
        return interpreter.TensorHandle(result.data, tl.int1) if result.data.dtype == np.bool_ else result

    interpreter.InterpreterBuilder.binary_op = typed_binary_op
    interpreter.InterpreterBuilder.get_int1_ty = lambda self: tl.int1  # older ones lack it, and so refuse `mask | True`

    # Triton patches its whole language again at every call of a helper, which takes most of a kernel's time.
    patch_language = interpreter._patch_lang
    patched: set[int] = set()
    execute = interpreter.GridExecutor.__call__

    def patch_once(function: Any) -> Any:
        if id(function.__globals__) in patched:
            return None
        patched.add(id(function.__globals__))
        return patch_language(function)

    def execute_afresh(self: Any, *args: Any, **kwargs: Any) -> Any:
        patched.clear()
        try:
            return execute(self, *args, **kwargs)
        finally:
            patched.clear()

    interpreter._patch_lang = patch_once
    interpreter.GridExecutor.__call__ = execute_afresh


def _mend_launch(interpreter: ModuleType, emulation: Emulation) -> None:
    execute = interpreter.GridExecutor.__call__

    @functools.wraps(execute)
    def launch(self: Any, *args: Any, **kwargs: Any) -> Any:
        if emulation.mode == "time":
            emit("interpreted", kernel=self.fn.__name__)
            os._exit(1)  # an exception could be caught, and the time of the attempt reported
        if kwargs.get("warmup"):
            return None
        parameters = inspect.signature(self.fn).parameters
        for option in kwargs.keys() - parameters.keys():
            if option in _ROCM_OPTIONS and emulation.target and emulation.target.vendor == "cuda":
                raise KeyError(f"Keyword argument {option} was specified but unrecognised")
        if isinstance(self.grid, list):
            self.grid = tuple(self.grid)
        with np.errstate(all="ignore"), warnings.catch_warnings():  # a GPU does not warn of infinities
            warnings.simplefilter("ignore", RuntimeWarning)
            return execute(self, *args, **{name: value for name, value in kwargs.items() if name in parameters})

    interpreter.GridExecutor.__call__ = launch
    # Tensors are on the CPU already. Copying them back onto themselves fails for expanded views.
    interpreter.GridExecutor._init_args_hst = lambda self, args, kwargs: (list(args), kwargs)
    interpreter.GridExecutor._restore_args_dev = lambda self, *copies: None


def _mend_autotuner(triton: ModuleType) -> None:
    """With no times to choose by, it takes the first configuration, and runs no other."""
    from triton.runtime.autotuner import Autotuner

    Autotuner._bench = lambda self, *args, **kwargs: [0.0, 0.0, 0.0]
    prune = Autotuner.prune_configs

    def first(self: Any, kwargs: Any) -> Any:
        self.pre_hook = self.pre_hook if getattr(self, "user_defined_pre_hook", False) else lambda *a, **k: None
        self.cache_results = False
        return list(prune(self, kwargs))[:1]

    Autotuner.prune_configs = first
