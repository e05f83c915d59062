"""A known-answer test of Triton. A new release can change its IR in ways that still read well."""

import math
from collections.abc import Iterator
from unittest import mock

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

from fa_ci.records.targets import Emulation

SIZE = 16


@triton.jit
def _attend(
    q_ptr: tl.tensor,
    k_ptr: tl.tensor,
    v_ptr: tl.tensor,
    out_ptr: tl.tensor,
    length: tl.tensor,
    scale: tl.tensor,
    SIZE: tl.constexpr,
) -> None:
    """Compute causal attention with an online softmax: loops, masks, pointer steps, dots, reductions and casts."""
    rows = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    columns = tl.arange(0, SIZE)
    q = tl.load(q_ptr + rows[:, None] * SIZE + columns[None, :], mask=rows[:, None] < length, other=0.0)
    top = tl.full([SIZE], float("-inf"), tl.float32)
    total = tl.zeros([SIZE], tl.float32)
    acc = tl.zeros([SIZE, SIZE], tl.float32)
    at = columns[:, None] * SIZE + columns[None, :]
    for start in range(0, length, SIZE):
        keys = start + columns
        k = tl.load(k_ptr + at, mask=keys[:, None] < length, other=0.0)
        v = tl.load(v_ptr + at, mask=keys[:, None] < length, other=0.0)
        scores = tl.dot(q, tl.trans(k + k), input_precision="ieee") * scale
        scores = tl.where(keys[None, :] <= rows[:, None], scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights = tl.exp(scores - new_top[:, None])
        total = total * tl.exp(top - new_top) + tl.sum(weights, 1)
        acc = acc * tl.exp(top - new_top)[:, None] + tl.dot(weights.to(q.dtype), v, input_precision="ieee")
        top = new_top
        k_ptr += SIZE * SIZE
        v_ptr += SIZE * SIZE
    tl.store(out_ptr + rows[:, None] * SIZE + columns[None, :], acc / total[:, None], mask=rows[:, None] < length)


@triton.jit
def _assorted(
    x_ptr: tl.tensor, out_ptr: tl.tensor, start: tl.tensor, SIZE: tl.constexpr, PRECISION: tl.constexpr
) -> None:
    """Store one value from each of several kinds of operation. `x_ptr` points at 1.99."""
    x = tl.load(x_ptr)
    for index in range(start, start + 1):
        tl.store(out_ptr, index.to(tl.int64) // 2)  # type: ignore[attr-defined]
    tl.store(out_ptr + 1, libdevice.tanh(x))
    tl.store(out_ptr + 2, tl.max((tl.zeros([SIZE], tl.float32) + x).to(tl.float8e5).to(tl.float32)))
    tl.store(out_ptr + 3, x.to(tl.bfloat16) + x.to(tl.bfloat16))
    tl.store(out_ptr + 4, (x * 1e10).to(tl.int32))
    tl.store(out_ptr + 5, tl.sum(((tl.arange(0, SIZE) < 3) & (tl.arange(0, SIZE) > 0)).to(tl.int32)))
    tile = tl.zeros([SIZE, SIZE], tl.float32)
    tl.store(out_ptr + 6, tl.max(tl.dot(tile + x, tile + 1.0, input_precision=PRECISION)) / SIZE)


def first_wrong_answer() -> str | None:
    emulation = Emulation.current()
    device = "cuda" if emulation is None or emulation.target else "cpu"
    try:
        if emulation is None:
            return next(_faults_of_attention(device, torch.float16, 4e-3), None)  # the type that every GPU multiplies
        for dtype, tolerance in ((torch.float32, 1e-4), (torch.float16, 4e-3), (torch.bfloat16, 3e-2)):
            if fault := next(_faults_of_attention(device, dtype, tolerance), None):
                return fault
        return next(_faults_of_other_operations(device, emulation), None) or _fault_of_compiled_code(emulation)
    except Exception as error:
        return f"a kernel raises {error!r}"


def _fault_of_compiled_code(emulation: Emulation) -> str | None:
    if emulation.compiled_code == "unused":
        return None
    from fa_ci.worker.launches import on_the_cpu  # it patches Triton, which must stay as it is on a GPU

    with mock.patch.object(on_the_cpu, "perform", on_the_cpu.perform_from_compiled_code):
        fault = next(_faults_of_attention("cuda", torch.float16, 4e-3), None)
    return fault and f"from the code that Triton generates, {fault}"


def _faults_of_attention(device: str, dtype: torch.dtype, tolerance: float) -> Iterator[str]:
    length = 2 * SIZE + 5
    generator = torch.Generator().manual_seed(0)
    q, k, v = (each.to(device, dtype) for each in torch.randn(3, length, SIZE, generator=generator))
    out = torch.full_like(q, float("nan"))
    _attend[(3,)](q, k, v, out, length, 0.125, SIZE)
    future = torch.ones(length, length, dtype=torch.bool, device=device).triu(1)
    expected = (q.double() @ k.double().T / 4).masked_fill(future, float("-inf")).softmax(-1) @ v.double()
    distance = float((out.double() - expected).abs().max())
    if not distance <= tolerance:
        yield f"attention in {dtype} is off by {distance:.3g}"


def _faults_of_other_operations(device: str, emulation: Emulation) -> Iterator[str]:
    target = emulation.target
    takes_tf32 = target is not None and target.vendor == "cuda" and "tf32" not in target.lacks
    precision = None if takes_tf32 else "ieee"  # on AMD, the default depends on the GPU and on Triton's release
    answers = {
        "a loop's index of -3, halved,": -1,
        "libdevice.tanh(1.99)": math.tanh(1.99),
        "1.99 in fp8": 2,
        "1.99 + 1.99 in bf16": 3.984375,
        "1.99e10 as an int32": 2**31 - 1,
        "a count under a mask": 2,
        "1.99 through an fp32 tl.dot": 1.9892578125 if takes_tf32 else 1.99,
    }
    out = torch.zeros(len(answers), dtype=torch.float64, device=device)
    _assorted[(1,)](torch.tensor([1.99], device=device), out, -3, SIZE, precision)
    for (what, expected), found in zip(answers.items(), out.tolist(), strict=True):
        if not math.isclose(found, expected, rel_tol=1e-6):
            yield f"{what} gives {found}, not {expected}"
