"""`torch.cuda` as the package sees it under emulation: one GPU of the target's kind."""

from __future__ import annotations

import contextlib
import functools
import sys
from types import FrameType, SimpleNamespace
from typing import Any

import torch

from fa_ci.records.targets import Target

# What a torch for the vendor would report, where the torch at hand is built for another.
_STACK_VERSIONS = {"rocm": ("hip", "6.0.0"), "cuda": ("cuda", "12.8")}
_MEMORY = 64 << 30


def is_package(caller: FrameType) -> bool:
    return str(caller.f_globals.get("__name__")).partition(".")[0] not in ("torch", "triton")


class Stream(contextlib.nullcontext):  # type: ignore[type-arg]
    cuda_stream = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(self)

    def synchronize(self, *args: Any) -> None: ...

    record = wait = wait_stream = wait_event = synchronize

    def query(self) -> bool:
        return True


class Event(Stream):
    def elapsed_time(self, other: Event) -> float:
        return float("nan")  # nothing here has a speed


def properties(target: Target) -> SimpleNamespace:
    major, minor = target.capability
    return SimpleNamespace(
        name=f"{target.device_name} (emulated)",
        major=major,
        minor=minor,
        gcnArchName=target.arch if target.vendor == "rocm" else target.device_name,
        multi_processor_count=target.processors,
        total_memory=_MEMORY,
        warp_size=target.warp_size,
        shared_memory_per_block=min(target.shared_bytes, 65536 if target.vendor == "rocm" else 49152),
        shared_memory_per_block_optin=target.shared_bytes,
        shared_memory_per_multiprocessor=target.shared_bytes,
        regs_per_multiprocessor=65536,
        max_threads_per_multi_processor=2048,
        L2_cache_size=8 << 20,
        is_integrated=0,
        is_multi_gpu_board=0,
    )


def install(target: Target) -> None:
    device = properties(target)
    answers = {
        "is_available": True,
        "is_initialized": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": device.name,
        "get_device_capability": target.capability,
        "get_device_properties": device,
        "get_arch_list": [target.arch],
        "is_bf16_supported": target.arch != "sm_75",
        "is_current_stream_capturing": False,
        "mem_get_info": (_MEMORY, _MEMORY),
        **dict.fromkeys(("current_stream", "default_stream"), Stream()),
        **dict.fromkeys(("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"), 0),
        **dict.fromkeys(("init", "synchronize", "set_device", "set_stream", "empty_cache"), None),
        **dict.fromkeys(("reset_peak_memory_stats", "reset_max_memory_allocated"), None),
    }
    for name, answer in answers.items():
        _for_package(name, lambda *args, _answer=answer, **kwargs: _answer)
    # The CPU's generator is the GPU's too.
    _for_package("manual_seed", torch.default_generator.manual_seed)
    _for_package("manual_seed_all", torch.default_generator.manual_seed)
    _for_package("get_rng_state", lambda device=None: torch.get_rng_state())
    _for_package("set_rng_state", lambda state, device=None: torch.set_rng_state(state))
    _for_package("stream", Stream)
    for name, fake in (("device", Stream), ("device_of", Stream), ("Stream", Stream), ("Event", Event)):
        _class_for_package(name, fake)
    key, version = _STACK_VERSIONS[target.vendor]
    version = getattr(torch.version, key) or version
    torch.version.hip = torch.version.cuda = None
    setattr(torch.version, key, version)


def _for_package(name: str, fake: Any) -> None:
    real = getattr(torch.cuda, name)

    @functools.wraps(real)
    def either(*args: Any, **kwargs: Any) -> Any:
        return (fake if is_package(sys._getframe(1)) else real)(*args, **kwargs)

    setattr(torch.cuda, name, either)


def _class_for_package(name: str, fake: type) -> None:
    """Still a subclass of the real one, which torch checks for."""
    real = getattr(torch.cuda, name)

    class Either(type(real)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return (fake if is_package(sys._getframe(1)) else real)(*args, **kwargs)

    setattr(torch.cuda, name, Either(name, (real,), {"__module__": real.__module__}))
