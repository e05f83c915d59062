"""Stops calls into compiled GPU code, which would take the CPU's tensors for the GPU's or run its CPU fallback."""

from __future__ import annotations

import functools
import importlib.machinery
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from fa_ci.records.elf import vendor_of_gpu_code
from fa_ci.records.ownership import FRAMEWORKS
from fa_ci.records.targets import Emulation
from fa_ci.worker import gaps
from fa_ci.worker.device import host_memory
from fa_ci.worker.startup.hooks import after_import

TORCHS_NAMESPACES = frozenset(
    {"aten", "prims", "prim", "inductor", "quantized", "c10d", "_c10d_functional", "profiler"}
)
OPERATORS_IN_PYTHON: set[str] = set()  # those whose CUDA kernel is a Python function, which can run here


def install(_: ModuleType, emulation: Emulation) -> None:
    loader: Any = importlib.machinery.ExtensionFileLoader
    execute = loader.exec_module

    def exec_module(self: Any, module: ModuleType) -> None:
        execute(self, module)
        if module.__name__.partition(".")[0] not in FRAMEWORKS and vendor_of_gpu_code(self.path):
            for name, function in inspect.getmembers(module, inspect.isbuiltin):
                setattr(module, name, _guarded(function, f"{module.__name__}.{name}"))

    loader.exec_module = exec_module
    after_import("torch.utils.cpp_extension", _refuse_builds)


def _guarded(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Let through what has nothing to do with the GPU's tensors, such as a question about the version."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        has_address = any(type(each) is int and each >= 1 << 40 for each in (*args, *kwargs.values()))
        if has_address or host_memory.any_on_gpu(args, kwargs):
            gaps.refuse(f"the compiled extension {name}")
        return function(*args, **kwargs)

    return call


def _refuse_builds(cpp_extension: Any) -> None:
    def guarded(load: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(load)
        def call(*args: Any, **kwargs: Any) -> Any:
            given = inspect.signature(load).bind(*args, **kwargs).arguments
            sources = given.get("sources", [])
            names = [sources] if isinstance(sources, str) else map(str, sources)
            if given.get("cuda_sources") or given.get("with_cuda") or any(n.endswith((".cu", ".hip")) for n in names):
                gaps.refuse(f"the extension {given['name']}, which is compiled for the GPU at run time,")
            return load(*args, **kwargs)

        return call

    cpp_extension.load = guarded(cpp_extension.load)
    cpp_extension.load_inline = guarded(cpp_extension.load_inline)


def refuse_compiled_operator(operator: Any, args: Any, kwargs: dict[str, Any]) -> None:
    is_packet = isinstance(operator, torch._ops.OpOverloadPacket)
    name = operator._qualified_op_name if is_packet else operator._schema.name
    if name.partition("::")[0] in TORCHS_NAMESPACES or name in OPERATORS_IN_PYTHON:
        return
    overloads = [getattr(operator, each) for each in operator.overloads()] if is_packet else [operator]
    names = [each.name() for each in overloads if torch._C._dispatch_has_kernel(each.name())]
    has_cuda_kernel = any(torch._C._dispatch_has_kernel_for_dispatch_key(each, "CUDA") for each in names)
    if has_cuda_kernel and host_memory.any_on_gpu(args, kwargs):
        gaps.refuse(f"the compiled operator {name}")
