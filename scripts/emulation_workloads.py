"""Times launches under emulation: `fa-ci sanitize -- python emulation_workloads.py TIMES.json`.

`bench_emulation.py` runs this under two versions of fa-ci. Each workload checks its result before it is timed.
"""

import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl

# The kernels have no annotations but `tl.constexpr`, because Triton would take them for types.
# mypy: allow-untyped-defs, allow-incomplete-defs
# ruff: noqa: ANN001, ANN201

Call = Callable[[], object]
_LEAST_SECONDS = 1.0  # for which a workload is repeated


@triton.jit
def attention(Q, K, V, OUT, length, head_stride, row_stride, scale, D: tl.constexpr, TILE: tl.constexpr):
    head = tl.program_id(1).to(tl.int64) * head_stride
    rows, keys, dims = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.arange(0, TILE), tl.arange(0, D)
    q = tl.load(Q + head + rows[:, None] * row_stride + dims[None, :], mask=rows[:, None] < length, other=0.0)
    k_pointers = K + head + dims[:, None] + keys[None, :] * row_stride
    v_pointers = V + head + keys[:, None] * row_stride + dims[None, :]
    top = tl.full([TILE], float("-inf"), tl.float32)
    total, acc = tl.zeros([TILE], tl.float32), tl.zeros([TILE, D], tl.float32)
    for start in range(0, length, TILE):
        exists = start + keys < length
        scores = tl.dot(q, tl.load(k_pointers, mask=exists[None, :], other=0.0)) * scale
        scores = tl.where(exists[None, :], scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        v = tl.load(v_pointers, mask=exists[:, None], other=0.0)
        total, acc, top = (
            total * decay + tl.sum(weights, 1),
            tl.dot(weights.to(v.dtype), v, acc * decay[:, None]),
            new_top,
        )
        k_pointers += TILE * row_stride
        v_pointers += TILE * row_stride
    tl.store(OUT + head + rows[:, None] * row_stride + dims[None, :], acc / total[:, None], mask=rows[:, None] < length)


@triton.jit
def delta_rule(Q, K, V, OUT, steps, D: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * steps * D + tl.arange(0, D)
    state = tl.zeros([D, D], tl.float32)
    for _ in range(steps):
        q, k, v = tl.load(Q + at).to(tl.float32), tl.load(K + at).to(tl.float32), tl.load(V + at).to(tl.float32)
        state += k[:, None] * (v - tl.sum(state * k[:, None], 0))[None, :]
        tl.store(OUT + at, tl.sum(state * q[:, None], 0))
        at += D


@triton.jit
def softmax(X, OUT, width, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    at = tl.program_id(0).to(tl.int64) * width + columns
    x = tl.load(X + at, mask=columns < width, other=float("-inf"))
    weights = tl.exp(x - tl.max(x, 0))
    tl.store(OUT + at, weights / tl.sum(weights, 0), mask=columns < width)


def random(*shape: int, dtype: Any = torch.float32) -> Any:
    return torch.randn(*shape, device="cuda").to(dtype)


def checked(launch: Call, out: Any, expected: Any, tolerance: float) -> Call:
    launch()
    torch.testing.assert_close(out.float(), expected, atol=tolerance, rtol=tolerance)
    return launch


def attention_in_torch() -> Call:
    q, k, v = random(3, 1, 4, 1000, 128)
    return lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v)


def attention_with_large_tiles() -> Call:
    q, k, v = random(3, 4, 1000, 128, dtype=torch.float16)
    out, expected = (
        torch.empty_like(q),
        torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float()),
    )
    return checked(
        lambda: attention[16, 4](q, k, v, out, 1000, *q.stride()[:2], 128**-0.5, 128, 64), out, expected, 2e-3
    )


def recurrence() -> Call:
    q, k, v = torch.nn.functional.normalize(random(3, 8, 400, 32), dim=-1).half()
    out, state, expected = torch.empty_like(q), torch.zeros(8, 32, 32, device="cuda"), []
    for query, key, value in zip(*(each.float().unsqueeze(2).unbind(1) for each in (q, k, v)), strict=True):
        state = state + key.mT @ (value - key @ state)
        expected.append(query @ state)
    return checked(lambda: delta_rule[(8,)](q, k, v, out, 400, 32), out, torch.cat(expected, 1), 2e-3)


def wide_rows() -> Call:
    x = random(2000, 3000)
    out = torch.empty_like(x)
    return checked(lambda: softmax[(2000,)](x, out, 3000, 4096), out, x.softmax(1), 1e-6)


def small_launch() -> Call:
    x = random(1, 16)
    out = torch.empty_like(x)
    return checked(lambda: softmax[(1,)](x, out, 16, 16), out, x.softmax(1), 1e-6)


def torch_calls() -> Call:
    x = random(4, 8)
    return lambda: [(x + x, x.shape, x.stride(0), x[0], torch.empty_like(x)) for _ in range(100)]


WORKLOADS = {
    "attention": attention_with_large_tiles,
    "recurrence": recurrence,
    "wide rows": wide_rows,
    "small launch": small_launch,
    "500 torch calls": torch_calls,
    "attention in torch": attention_in_torch,
}


def seconds_of(call: Call) -> float:
    """Return the CPU time of the quickest call."""
    quickest, end = math.inf, time.perf_counter() + _LEAST_SECONDS
    while time.perf_counter() < end:
        start = time.process_time()
        call()
        quickest = min(quickest, time.process_time() - start)
    return quickest


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    Path(sys.argv[1]).write_text(json.dumps({name: seconds_of(prepare()) for name, prepare in WORKLOADS.items()}))
