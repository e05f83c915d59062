"""Moves each finished graph to CUDA, just before Inductor takes it."""

from __future__ import annotations

import functools
import importlib
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map

from fa_ci.worker.compilers.inductor import adaptation, regions, runtime
from fa_ci.worker.compilers.inductor.tracing import GPU, is_for_the_gpu
from fa_ci.worker.device import cuda
from fa_ci.worker.tracebacks import failures

_STAYS = "_fa_ci_stays_on_the_host"


def install(module: Any) -> None:
    compile_region, compile_graph = module.compile_fx, module._compile_fx_inner

    @functools.wraps(compile_region)
    def note_its_device(graph: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Only here are the inputs still real. The context lives on until the backward graph is compiled."""
        adaptation.require()
        context = torch._guards.TracingContext.try_get()
        if context and not hasattr(context, _STAYS):
            setattr(context, _STAYS, not is_for_the_gpu(inputs))
        return regions.counted(compile_region(graph, inputs, *args, **kwargs))

    @functools.wraps(compile_graph)
    def compile_for_the_gpu(graph: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(torch._guards.TracingContext.try_get(), _STAYS, False):
            return compile_graph(graph, inputs, *args, **kwargs)
        with adaptation.attempt("the CUDA side"):
            runtime.install()
            lowering: Any = importlib.import_module("torch._inductor.graph").GraphLowering
            lowering.constant_name = lambda self, name, device: name  # it would make a real copy on the GPU
        adaptation.require()
        if kwargs.get("cudagraphs"):
            kwargs["cudagraphs"].value = False
        has_attention = any("flex_attention" in str(node.target) for node in graph.graph.nodes)
        module.config.compile_threads = 1  # its workers would lack the patches
        # Else the emulation's mode would turn "cuda" into "cpu" again.
        with torch._C.DisableTorchFunction(), cuda.shown_to_inductor():
            for each in graph.modules():  # a score_mod and a mask_mod are graphs of their own
                _move(each)
            try:
                compiled = compile_graph(graph, [_on_gpu(each) for each in inputs], *args, **kwargs)
            except Exception as error:  # a program can catch it, or have Dynamo fall back to eager PyTorch
                adaptation.unseen(f"Inductor failed: {failures.cause(error).splitlines()[0]}")
                raise
        _check_for_kernels(compiled, has_attention=has_attention)
        return compiled

    module.compile_fx, module._compile_fx_inner = note_its_device, compile_for_the_gpu


def _check_for_kernels(compiled: Any, *, has_attention: bool) -> None:
    """Name a region whose work fa-ci has not seen, going by the code that Inductor wrote for it."""
    code = getattr(compiled, "source_code", None) or ""
    if not code and (key := getattr(compiled, "cache_key", None)):
        path = importlib.import_module("torch._inductor.codecache").get_path(key, "py")[2]
        code = Path(path).read_text(encoding="utf-8")
    if "async_compile.cpp" in code:
        adaptation.unseen("Inductor wrote code for the CPU, where a GPU would get a kernel")
    elif has_attention and "triton_heuristics.template" not in code:
        adaptation.unseen("its FlexAttention gave no Triton kernel")
    elif "async_compile.triton" not in code:
        adaptation.unseen("it gave no kernel and only calls torch's own", is_harmless=True)


def _on_gpu(value: Any) -> Any:
    if isinstance(value, torch.device):
        return GPU
    if isinstance(value, torch._subclasses.FakeTensor):
        value = value.detach()
        value.fake_device = GPU
    return value


def _move(module: Any) -> None:
    if not isinstance(module, torch.fx.GraphModule):
        return
    for node in list(module.graph.nodes):
        node.args, node.kwargs = tree_map(_on_gpu, (node.args, dict(node.kwargs)))
        if node.target is torch.ops.aten.lift_fresh_copy.default:
            _copy_over(module.graph, node)
        elif "val" in node.meta and node.op != "get_attr":
            node.meta["val"] = tree_map(_on_gpu, node.meta["val"])
    module.recompile()


def _copy_over(graph: Any, constant: Any) -> None:
    """A constant is a real tensor, which cannot be relabelled."""
    with graph.inserting_after(constant):
        copy = graph.call_function(torch.ops.prims.device_put.default, (constant, GPU))
    constant.replace_all_uses_with(copy, lambda user: user is not copy)
