"""Makes `torch.compile` generate the target's Triton kernels, on any build of torch and with no GPU.

Autograd aborts the process on a CUDA tensor that has no GPU behind it. So Dynamo and AOTAutograd trace on the CPU.
Their forward and backward graphs hold no autograd any more, and only these are moved to CUDA, just before Inductor.
The code that Inductor writes then runs on the program's CPU tensors.

    tracing      what the traced code is told about its tensors
    graphs       moves each graph, and notices one that gives no kernel
    regions      notices a compiled function that never reaches Inductor
    runtime      what the generated code needs of torch's CUDA side
    naming       a readable name for a generated kernel
    compiling    compiles the kernels, reports them and skips their launches
    executing    runs them on the CPU

This folder holds all that fa-ci knows of Dynamo's and Inductor's private interfaces.
"""

import importlib
import os
from types import ModuleType

from fa_ci.records.targets import Emulation
from fa_ci.worker.compilers.inductor import adaptation
from fa_ci.worker.device import cuda
from fa_ci.worker.startup.hooks import after_import

# Worker processes would lack these patches, caches would skip them, and the static launcher needs the driver.
_SETTINGS = {
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
    "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
    "TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": "0",
    "TORCHINDUCTOR_USE_STATIC_TRITON_LAUNCHER": "0",
    "TORCHINDUCTOR_SHAPE_PADDING": "0",  # it is decided by timing
}


def install(torch: ModuleType, emulation: Emulation) -> None:
    """Wait for the modules to be imported, so that a program that compiles nothing pays nothing."""

    def patch(after: str, module: str, function: str) -> None:
        def hook(imported: ModuleType) -> None:
            with adaptation.attempt(after):
                getattr(importlib.import_module(f"{__name__}.{module}"), function)(imported)

        after_import(after, hook)

    if cuda.TORCH_RELEASE < cuda.FIRST_WITH_INDUCTOR:
        patch("torch._inductor.compile_fx", "adaptation", "tell_of_each_region")
        return
    os.environ.update(_SETTINGS)
    kernels = "compiling" if emulation.mode == "compile" else "executing"
    patch("torch._dynamo.variables.tensor", "tracing", "answer_for_the_gpu")
    patch("torch._dynamo.utils", "tracing", "take_properties_for_a_constant")
    patch("torch._dynamo.output_graph", "tracing", "record_for_the_cpu")
    patch("torch.nn.attention.flex_attention", "tracing", "allow_flex_attention")
    patch("torch._dynamo.eval_frame", "regions", "watch_each_call")
    patch("torch._higher_order_ops.flex_attention", "regions", "watch_eager_attention")
    patch("torch._inductor.compile_fx", "graphs", "install")
    patch("torch._inductor.runtime.triton_heuristics", kernels, "take_over_kernels")
    patch("torch._inductor.select_algorithm", kernels, "take_over_choices")
    if emulation.mode != "compile":
        patch("torch._inductor.async_compile", kernels, "take_the_way_of_the_interpreter")
        patch("torch._higher_order_ops.triton_kernel_wrap", kernels, "skip_the_analysis")
