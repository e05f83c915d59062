"""Times several calls in turns, so that a drift of the clocks hits all of them alike."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping

import torch

ROUNDS = 15
WARM_UP_ROUNDS = 3
_FLUSH_BYTES = 512 << 20  # more than any L2 cache. Writing it also lets the CPU get ahead of the GPU.


def seconds(calls: Mapping[str, Callable[[], object]], device: str) -> dict[str, list[float]]:
    names = list(calls)
    turns = [names[(start + at) % len(names)] for start in range(WARM_UP_ROUNDS + ROUNDS) for at in range(len(names))]
    times = (_on_cpu if device == "cpu" else _on_gpu)([calls[name] for name in turns])
    return {name: [t for turn, t in zip(turns, times, strict=True) if turn == name][WARM_UP_ROUNDS:] for name in names}


def _on_gpu(calls: list[Callable[[], object]]) -> list[float]:
    flush = torch.empty(_FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
    events = [(torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)) for _ in calls]
    for call, (start, end) in zip(calls, events, strict=True):
        flush.zero_()
        start.record()
        call()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) / 1e3 for start, end in events]


def _on_cpu(calls: list[Callable[[], object]]) -> list[float]:
    times = []
    for call in calls:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times
