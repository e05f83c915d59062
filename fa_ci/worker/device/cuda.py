"""`torch.cuda` as the package sees it under emulation: one GPU of the target's kind."""

from __future__ import annotations

import collections
import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NoReturn

import torch

from fa_ci.records.ownership import is_outside_torch
from fa_ci.records.targets import Emulation
from fa_ci.worker import gaps
from fa_ci.worker.device import properties
from fa_ci.worker.startup import vendor

TORCH_RELEASE = tuple(int(part) for part in torch.__version__.split(".")[:2])
FIRST_WITH_INDUCTOR = (2, 5)  # an older torch is left to write code for the CPU
_TRACING = ("torch._dynamo.device_interface", "torch._dynamo.variables.torch", "torch.utils._triton")


def _is_told(caller: FrameType) -> bool:
    """Inductor's heuristics must hear of the target. Its passes over graphs must not: they would trace on CUDA."""
    module = str(caller.f_globals.get("__name__"))
    if TORCH_RELEASE < FIRST_WITH_INDUCTOR:
        return is_outside_torch(caller)
    if module.startswith(_TRACING) or (_inductor.is_shown and module.startswith("torch.cuda")):
        return True
    return (module.startswith("torch._inductor") and "fx_passes" not in module) or is_outside_torch(caller)


class _Inductor(threading.local):
    is_shown = False


_inductor = _Inductor()


@contextlib.contextmanager
def shown_to_inductor() -> Iterator[None]:
    """Also tell the functions of `torch.cuda` itself, which Inductor asks and which ask each other."""
    before, _inductor.is_shown = _inductor.is_shown, True
    try:
        yield
    finally:
        _inductor.is_shown = before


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


class UncapturedGraph(Stream):
    """A CUDA graph while kernels are only compiled. Its launches are seen when it is captured."""

    capture_begin = capture_end = replay = reset = pool = Stream.synchronize


def _refuse_graph(*args: Any, **kwargs: Any) -> NoReturn:
    gaps.refuse("a CUDA graph")


def install(emulation: Emulation) -> None:
    target = emulation.target
    assert target
    device = properties.of(target)
    answers = {
        "is_available": True,
        "is_initialized": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": device.name,
        "get_device_capability": target.capability,
        "get_device_properties": device,
        "get_arch_list": [target.arch],
        "is_bf16_supported": "bf16" not in target.lacks,
        "is_current_stream_capturing": False,
        "mem_get_info": (device.total_memory, device.total_memory),
        "memory_stats": collections.defaultdict(int),
        "graph_pool_handle": None,
        **dict.fromkeys(("current_stream", "default_stream"), Stream()),
        **dict.fromkeys(("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"), 0),
        **dict.fromkeys(("init", "synchronize", "set_device", "set_stream", "empty_cache", "_sleep"), None),
        **dict.fromkeys(("reset_peak_memory_stats", "reset_max_memory_allocated"), None),
    }
    for name, answer in answers.items():
        _for_package(name, lambda *args, _answer=answer, **kwargs: _answer)
    # The CPU's generator is the GPU's too.
    _for_package("manual_seed", torch.default_generator.manual_seed)
    _for_package("manual_seed_all", torch.default_generator.manual_seed)
    torch.cuda.get_rng_state = lambda device=None: torch.get_rng_state()  # `torch.random.fork_rng` asks these too
    torch.cuda.set_rng_state = lambda new_state, device=None: torch.set_rng_state(new_state)
    _for_package("stream", Stream)
    for name, fake in (("device", Stream), ("device_of", Stream), ("Stream", Stream), ("Event", Event)):
        _class_for_package(name, fake)
    for name in ("graph", "CUDAGraph"):
        _class_for_package(name, UncapturedGraph if emulation.mode == "compile" else _refuse_graph)
    _for_package("make_graphed_callables", _refuse_graph)
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, lambda *args: None)
    _install_accelerator(answers)
    vendor.show(torch, target.vendor, emulation.vendor_version)


def _install_accelerator(answers: dict[str, Any]) -> None:
    """Answer for `torch.accelerator` too.

    `torch.accelerator` asks the same as `torch.cuda` without naming a vendor, from torch 2.6.
    """
    renamed = {"current_accelerator": torch.device("cuda"), "current_device_index": 0, "set_device_index": None}
    for name, answer in (answers | renamed | {"device_index": contextlib.nullcontext()}).items():
        if hasattr(getattr(torch, "accelerator", None), name):
            _for_package(name, lambda *args, _answer=answer, **kwargs: _answer, torch.accelerator)
    if real := getattr(torch, "get_device_module", None):
        _for_package("get_device_module", lambda device=None: real("cuda" if device is None else device), torch)


def _for_package(name: str, fake: Any, owner: Any = torch.cuda) -> None:
    real = getattr(owner, name)

    @functools.wraps(real)
    def either(*args: Any, **kwargs: Any) -> Any:
        return (fake if _is_told(sys._getframe(1)) else real)(*args, **kwargs)

    setattr(owner, name, either)


def _class_for_package(name: str, fake: Callable[..., Any]) -> None:
    """Replace a class of `torch.cuda` by a subclass of the real one, which torch checks for."""
    real = getattr(torch.cuda, name)

    class Either(type(real)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return (fake if is_outside_torch(sys._getframe(1)) else real)(*args, **kwargs)

    setattr(torch.cuda, name, Either(name, (real,), {"__module__": real.__module__}))
