"""Compiles a program's CuTe DSL kernels for the target, reports them and skips their launches.

This module holds all that fa-ci knows of the DSL's private interfaces.
"""

from __future__ import annotations

import atexit
import ctypes
import functools
import hashlib
import importlib.metadata
import inspect
import os
import re
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from fa_ci.records.events import Compiled, Unseen, WorkerFault
from fa_ci.records.messages import emit
from fa_ci.records.result import Kernel
from fa_ci.records.targets import Emulation, Target
from fa_ci.worker import gaps
from fa_ci.worker.compilers import cuobjdump
from fa_ci.worker.skipping import unwritten
from fa_ci.worker.tracebacks import places

_REFUSAL = re.compile(r"smem size in bytes (\d+) exceeds")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
# The host's code stores a launch's dynamic shared memory in field 2 of a `cudaLaunchConfig_t`.
_STORED_SIZE = re.compile(
    r"(%\d+) = llvm.getelementptr %\d+\[0, 2\] .*struct<\(array<3 x i32>, array<3 x i32>, i64.*"
    r"\s+llvm.store (%\w+), \1 "
)
_CONSTANT = re.compile(r"(%\d+) = llvm.mlir.constant\((\d+) : i64\)")
_SETTING = re.compile(r"tile|block_size|stages?$|num_threads|head_?dim|causal|is_local|dtype$")
_DL_CUDA, _OFFSET_OF_DEVICE_TYPE = 2, 8  # in DLPack's header


def configure(env_manager: Any, emulation: Emulation) -> None:
    """Name the target before the DSL reads its variables. It would take a machine with no GPU for a B200."""
    target = emulation.target
    if target is None or target.vendor != "cuda":
        return
    os.environ["CUTE_DSL_ARCH"] = f"{target.arch}a" if target.capability >= (9, 0) else target.arch
    if emulation.mode == "compile":
        dumps = tempfile.mkdtemp(prefix="fa-ci-cute-")
        atexit.register(shutil.rmtree, dumps, ignore_errors=True)
        os.environ.update(CUTE_DSL_KEEP="cubin", CUTE_DSL_DUMP_DIR=dumps)
        os.environ["FLASH_ATTENTION_CUTE_DSL_CACHE_ENABLED"] = "0"  # a kernel from that cache would not be seen


def take_over_kernels(dsl: Any, emulation: Emulation) -> None:
    """Both `cute.compile` and a direct call of a `cute.jit` function come through `generate_mlir`."""
    generate, target = dsl.BaseDSL.generate_mlir, emulation.target
    signature = inspect.signature(generate)
    assert target

    @functools.wraps(generate)
    def compile_and_report(*args: Any, **kwargs: Any) -> Any:
        if target.vendor != "cuda" or emulation.mode != "compile":
            gaps.refuse("a CuTe DSL kernel")
        call = signature.bind(*args, **kwargs)
        is_a_launch = not call.arguments["compile_only"]
        call.arguments.update(compile_only=True, no_cache=True)
        record = _blank_record(call.arguments, target)
        try:
            compiled = generate(*call.args, **call.kwargs)
        except Exception as error:
            _note_failure(record, error)
        else:
            _note_figures(record, compiled)
        if record.shared_bytes and record.shared_bytes > record.limit_bytes:
            record.status = "overflows"
            record.message = f"needs {record.shared_bytes:,} of {record.limit_bytes:,} bytes of shared memory"
        emit(Compiled(f"{record.name}{record.settings}{record.code}{record.shared_bytes}{record.message}", record))
        return _skip_the_launch() if is_a_launch else _skip_the_launch

    dsl.BaseDSL.generate_mlir = compile_and_report


def _skip_the_launch(*args: Any, **kwargs: Any) -> None:
    unwritten.note_launch()


def _blank_record(call: dict[str, Any], target: Target) -> Kernel:
    """A kernel is often a class with a `__call__`, whose attributes are its settings."""
    function, parameters = call["funcBody"], call["sig"].parameters
    arguments = dict(zip(parameters, call["args"], strict=False))
    owner = arguments.get("self")
    constexprs = {name: each for name, each in arguments.items() if "Constexpr" in str(parameters[name].annotation)}
    attributes = {name: each for name, each in getattr(owner, "__dict__", {}).items() if _SETTING.search(name)}
    return Kernel(
        name=type(owner).__name__ if owner is not None else function.__name__,
        arch=target.arch,
        triton="",
        shared_bytes=None,
        limit_bytes=target.shared_bytes,
        status="fits",
        source=str(places.Place(function.__code__.co_filename, function.__code__.co_firstlineno)),
        launch=" ".join(list(dict.fromkeys(filter(None, map(_tensor_in_words, arguments.values()))))[:2]),
        settings={name: text for name, each in (attributes | constexprs).items() if (text := _plain_text(each))},
        compiler="cute",
    )


def _plain_text(value: Any) -> str | None:
    if isinstance(value, tuple) and all(isinstance(each, int) for each in value):
        return "x".join(map(str, value))
    return str(value) if isinstance(value, (int, str)) else getattr(value, "__name__", None)


def _tensor_in_words(value: Any) -> str | None:
    if not hasattr(type(value), "element_type") or not hasattr(type(value), "shape"):
        return None
    sizes = ",".join(str(size) if isinstance(size, int) else "?" for size in value.shape)
    return f"{str(value.element_type).lower()}[{sizes}]"


def _note_failure(record: Kernel, error: Exception) -> None:
    """The DSL itself refuses an overflow. The program goes on after any failure, so that later launches are seen."""
    message = _COLOURS.sub("", str(error)).strip()
    if refusal := _REFUSAL.search(message):
        record.shared_bytes = int(refusal[1])
    else:
        record.status, record.message = "error", f"{type(error).__name__}: {message}"


def _note_figures(record: Kernel, compiled: Any) -> None:
    """One function can launch several kernels. The record holds the largest of each figure."""
    try:
        cubin, sizes = compiled.__cubin__, list(_dynamic_shared_bytes(str(compiled.ir_module)))
        usages = cuobjdump.of_cubin(cubin, record.arch) if compiled.kernel_info else []
        if compiled.kernel_info and not sizes:
            raise ValueError("its code for the host has no launch that fa-ci recognises")
    except Exception:
        version = importlib.metadata.version("nvidia-cutlass-dsl")
        emit(WorkerFault(f"fa-ci cannot read a kernel of CuTe DSL {version}:\n{traceback.format_exc()}"))
        raise
    record.code = hashlib.sha256(cubin or b"").hexdigest()[:12]
    record.registers = max((each.registers for each in usages), default=None)
    record.spills = max((each.spills for each in usages), default=None)
    if None in sizes:
        why = "its shared memory is known only at run time"
        emit(Unseen(f"the fit of {record.name} at {record.source}", why, is_harmless=True))
    else:
        static = max((each.static_shared_bytes for each in usages), default=0)
        record.shared_bytes = max(filter(None, sizes), default=0) + static


def _dynamic_shared_bytes(host_code: str) -> Iterator[int | None]:
    for function in host_code.split(" llvm.func "):
        constants = {name: int(value) for name, value in _CONSTANT.findall(function)}
        for _, stored in _STORED_SIZE.findall(function):
            yield constants.get(stored)


def show_tensors_on_the_gpu(runtime: Any, emulation: Emulation) -> None:
    """The DSL takes a tensor's device from DLPack, which the stand-in for `Tensor.device` does not reach."""
    wrap: Callable[..., None] = runtime._Tensor.__init__

    @functools.wraps(wrap)
    def wrap_as_the_gpus(self: Any, tensor: Any, *args: Any, **kwargs: Any) -> None:
        host_memory = sys.modules.get("fa_ci.worker.device.host_memory")  # a program can do without torch
        is_the_gpus = host_memory and host_memory.any_on_gpu([tensor], {})
        wrap(self, _OnTheGpu(tensor) if is_the_gpus else tensor, *args, **kwargs)

    runtime._Tensor.__init__ = wrap_as_the_gpus


class _OnTheGpu:
    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    def __dlpack__(self, **options: Any) -> Any:
        capsule = importlib.import_module("torch.utils.dlpack").to_dlpack(self.tensor)
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        header = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int32.from_address(header + _OFFSET_OF_DEVICE_TYPE).value = _DL_CUDA
        return capsule
