"""Times several calls in turns, so that a drift of the clocks hits all of them alike."""

from __future__ import annotations

import contextlib
import functools
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch

Call = Callable[[], object]

_FLUSH_BYTES = 512 << 20  # more than any L2 cache
_HEAD_START_CYCLES = 1_000_000  # about half a millisecond for Python to queue a call, so that only the GPU is timed
_STABLE = 0.02
_WARM_UP_SECONDS = 0.5  # at most, for a call that never settles


@dataclass(frozen=True)
class Within:
    """A call that needs a setting, such as the choice of a back end. A user would make that once for many calls."""

    setting: Callable[[], contextlib.AbstractContextManager[None]]
    call: Callable[[], torch.Tensor]

    def __call__(self) -> torch.Tensor:
        with self.setting():
            return self.call()


def warm_up(call: Call, device: str) -> float:
    """Call until two batches in a row agree, and return the seconds of one call."""
    deadline = time.monotonic() + _WARM_UP_SECONDS
    (last,) = _seconds([call], device)
    while True:
        now = statistics.median(_seconds([call] * min(max(int(0.01 / max(last, 1e-6)), 1), 20), device))
        if abs(now - last) <= _STABLE * last or time.monotonic() > deadline:
            return now
        last = now


def in_turns(calls: Mapping[str, Call], rounds: int, device: str, back_to_back: int = 0) -> dict[str, list[float]]:
    """Time the calls in turns.

    Each round has its own order, so that none always follows the same one. A first round is not counted.
    """
    rng = random.Random(0)
    turns = [name for _ in range(rounds + 1) for name in rng.sample(list(calls), len(calls))]
    if back_to_back:
        times = [_by_the_wall_clock(calls[name], back_to_back, device) for name in turns]
    else:
        times = _seconds([calls[name] for name in turns], device)
    return {name: [t for turn, t in zip(turns, times, strict=True) if turn == name][1:] for name in calls}


def peak_bytes(call: Call, device: str) -> int | None:
    """Return what a call allocates through torch, its results included."""
    if device == "cpu":
        return None
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return torch.cuda.max_memory_allocated() - before


def _seconds(calls: Sequence[Call], device: str) -> list[float]:
    return _on_cpu(calls) if device == "cpu" else _on_gpu(calls)


@functools.cache
def _flush_buffer() -> torch.Tensor:
    return torch.empty(_FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")


def _on_gpu(calls: Sequence[Call]) -> list[float]:
    events = [(torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)) for _ in calls]
    for call, (start, end) in zip(calls, events, strict=True):
        torch.cuda._sleep(_HEAD_START_CYCLES)
        _flush_buffer().zero_()
        start.record()
        call()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) / 1e3 for start, end in events]


def _by_the_wall_clock(call: Call, count: int, device: str) -> float:
    """Return the seconds of one whole call. That is Python's time or the GPU's, whichever the other waits for."""
    if isinstance(call, Within):
        with call.setting():
            return _by_the_wall_clock(call.call, count, device)
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(count):
        call()
    wait()
    return (time.perf_counter() - start) / count


def _on_cpu(calls: Sequence[Call]) -> list[float]:
    times = []
    for call in calls:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times
