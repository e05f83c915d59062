"""A stand-in for Triton's GPU driver: it names the target, and launches and times nothing."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import math
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from fa_ci.records.targets import Emulation, Target
from fa_ci.worker import gaps
from fa_ci.worker.startup.hooks import after_import


def call_once(call: Callable[[], Any], *args: Any, quantiles: Sequence[float] | None = None, **kwargs: Any) -> Any:
    """Take the place of `do_bench`. Nothing here has a speed, so every time is NaN."""
    call()
    nothing = float("nan")
    if quantiles is not None and len(quantiles) > 1:
        return [nothing] * len(quantiles)
    return [nothing] if kwargs.get("return_mode") == "all" else nothing


def h100() -> Any:
    """With no target there is no back end to ask what a kernel may do, and an H100's rules are the most lenient."""
    return importlib.import_module("triton.backends.compiler").GPUTarget("cuda", 90, 32)


class StandIn:
    def __init__(self, target: Target | None) -> None:
        self.target = target
        self.utils = self

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> Any:
        from triton.backends.compiler import GPUTarget

        target = self.target
        if target is None:
            is_the_jit = sys._getframe(1).f_globals.get("__name__") == "triton.runtime.jit"
            return h100() if is_the_jit else GPUTarget("cpu", "cpu", 1)
        if target.vendor == "rocm":
            return GPUTarget("hip", target.arch, target.warp_size)
        return GPUTarget("cuda", int(target.arch[3:]), target.warp_size)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: Any) -> None: ...

    def get_current_stream(self, device: Any = None) -> int:
        return 0

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        return self.target.capability if self.target else (0, 0)

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", 0) if self.target else torch.device("cpu")

    def get_device_interface(self) -> Any:
        import torch

        return torch.cuda

    def get_benchmarker(self) -> Callable[..., Any]:
        return call_once

    def get_device_properties(self, device: Any = None) -> dict[str, Any]:
        target = self.target
        if target is None:
            return {"max_shared_mem": 0, "multiprocessor_count": 1, "warpSize": 1}
        of_amd = {"arch": target.arch + target.features, "max_threads_per_sm": target.threads_per_processor}
        return {
            "max_shared_mem": target.shared_bytes,
            "max_num_regs": 65536,
            "multiprocessor_count": target.processors,
            "warpSize": target.warp_size,
            "sm_clock_rate": target.clock_mhz * 1000,
            "mem_clock_rate": target.memory_clock_mhz * 1000,
            "mem_bus_width": target.memory_bus_bits,
            **(of_amd if target.vendor == "rocm" else {}),
        }

    def fill_1d_tma_descriptor(self, *args: Any) -> None:
        gaps.refuse("an experimental TMA descriptor")

    fill_2d_tma_descriptor = fill_1d_tma_descriptor


def install(triton: ModuleType, emulation: Emulation) -> None:
    # Up to 3.4, Triton asks ROCm's ld.lld for its version, and links AMD's kernels with it. Only a GPU needs that.
    if not emulation.fills_a_gpus_cache:
        os.environ["TRITON_HIP_LLD_PATH"] = shutil.which("true") or "/bin/true"
    if importlib.util.find_spec("triton.runtime") is None:
        return  # nothing can be launched with it, so there is nothing to stand in for
    importlib.import_module("triton.runtime.driver").driver.set_active(StandIn(emulation.target))
    if emulation.mode == "time":
        return
    after_import("triton.testing", _stop_timing)
    after_import("torch._inductor.runtime.benchmarking", _stop_inductors_timing)
    _stop_timing(sys.modules["triton.runtime.autotuner"])  # up to 3.1 it holds references of its own


def _stop_timing(module: ModuleType) -> None:
    for name in ("do_bench", "do_bench_cudagraph"):
        if hasattr(module, name):
            setattr(module, name, call_once)


def _stop_inductors_timing(module: Any) -> None:
    """Packages borrow this timer for tuners of their own. Those can refuse NaN, but take infinity for a slow choice."""

    @functools.wraps(module.benchmarker.benchmark_gpu)
    def benchmark_gpu(call: Callable[[], Any], **options: Any) -> Any:
        call()
        return [math.inf] if options.get("return_mode") == "all" else math.inf

    module.benchmarker.benchmark_gpu = benchmark_gpu
