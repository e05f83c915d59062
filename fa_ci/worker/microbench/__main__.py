"""`python -m fa_ci.worker.microbench DEVICE MODULE API NAME`. A result is checked before it is timed."""

from __future__ import annotations

import contextlib
import functools
import statistics
import sys
from collections.abc import Callable
from dataclasses import asdict

import torch

from fa_ci.records.events import emit
from fa_ci.records.result import Benchmark
from fa_ci.worker.microbench import contenders, shapes, timing
from fa_ci.worker.microbench.contenders import Attention
from fa_ci.worker.microbench.shapes import Shape

TOLERANCE = 0.02  # of the error's norm against the result's; bf16 gives about 0.003


def exact(inputs: list[torch.Tensor], d_out: torch.Tensor, causal: bool) -> list[torch.Tensor]:
    """The output and the gradients of the last head of the last sequence, in fp32."""
    q, k, v = (each[-1, :, -1].detach().float().requires_grad_() for each in inputs)
    scores = q @ k.T * q.shape[-1] ** -0.5
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), float("-inf"))
    out = scores.softmax(-1) @ v
    return [out.detach(), *torch.autograd.grad(out, (q, k, v), d_out[-1, :, -1].float())]


def prepare(
    attention: Attention, shape: Shape, inputs: list[torch.Tensor], d_out: torch.Tensor, expected: list[torch.Tensor]
) -> dict[str, Callable[[], object]]:
    """The calls to time, by direction."""
    forward = functools.partial(attention, inputs[0], inputs[1], inputs[2], shape.causal)
    out = forward()
    calls: dict[str, Callable[[], object]] = {"forward": forward}
    results = [out.detach()]
    if out.requires_grad:
        with contextlib.suppress(NotImplementedError):
            backward = functools.partial(torch.autograd.grad, out, inputs, d_out, retain_graph=True)
            results += backward()
            calls["backward"] = backward
    for name, actual, wanted in zip(("the output", "dq", "dk", "dv"), results, expected, strict=False):
        error = float((actual[-1, :, -1].float() - wanted).norm() / wanted.norm())
        if not error <= TOLERANCE:
            raise ArithmeticError(f"{name} is off by {error:.2g} of its norm")
    return calls


def measure(shape: Shape, field: dict[str, Attention], own: str, device: str) -> None:
    sizes = (shape.batch, shape.length, shape.heads, shape.dim)
    has_bf16 = device == "cpu" or torch.version.hip or torch.cuda.get_device_capability()[0] >= 8
    *inputs, d_out = (
        torch.randn(sizes, device=device, dtype=torch.bfloat16 if has_bf16 else torch.float16) for _ in range(4)
    )
    expected = exact([each.requires_grad_() for each in inputs], d_out, shape.causal)
    ready = {}
    for name, attention in field.items():
        try:
            ready[name] = prepare(attention, shape, inputs, d_out, expected)
        except (ArithmeticError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            if name == own and not isinstance(error, NotImplementedError):
                emit("wrong", message=f"{shape.id}: {cause}")
            else:
                emit("left-out", message=f"{name} was not timed on every shape: {cause}")
    for direction in ("forward", "backward"):
        calls = {name: each[direction] for name, each in ready.items() if direction in each}
        for name, samples in timing.seconds(calls, device).items():
            rates = [shape.flops(direction) / each / 1e12 for each in samples]
            emit(
                "benchmark", record=asdict(Benchmark(shape.id, name, f"{direction} throughput", "TFLOP/s", True, rates))
            )
            print(f"{shape.id} {direction} {name}: {statistics.median(rates):.4g} TFLOP/s")


def main(device: str, module: str, api: str, name: str) -> None:
    torch.manual_seed(0)
    field = {name: contenders.package(module, api), **contenders.peers(device)}
    for shape in shapes.grid(device):
        measure(shape, field, name, device)


if __name__ == "__main__":
    main(*sys.argv[1:])
