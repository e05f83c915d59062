"""Times the Python in a call of the bundled kernels, with no GPU. Run it with torch and Triton 3.6 installed.

Triton's real launcher calls a stand-in for NVIDIA's driver, so the driver's own time is left out.
"""

import functools
import importlib
import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "kernels"), str(ROOT / "tests/programs/driver")]


def half(*shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.bfloat16)


def show(name: str, call: Callable[[], object]) -> None:
    print(f"{name:24} {min(timeit.repeat(call, number=10, repeat=1000)) / 10 * 1e6:5.1f} µs")


def main() -> None:
    importlib.import_module("silent_h100").install()
    kernels = importlib.import_module("fa_kernels")

    for path, length in (("portable", 64), ("Hopper", 128)):
        inputs = [half(1, length, 1, 64) for _ in range(3)]
        show(f"{path}, forward", functools.partial(kernels.flash_attn_func, *inputs, causal=True))
        learn = functools.partial(kernels.flash_attn_func, *(each.requires_grad_() for each in inputs), causal=True)
        show(f"{path}, with autograd", learn)
        out = learn()
        show(f"{path}, backward", functools.partial(torch.autograd.grad, out, inputs, out.detach(), retain_graph=True))
    caches, new = [half(2, 4096, 2, 128) for _ in range(2)], [half(2, 1, 2, 128) for _ in range(2)]
    filled = torch.tensor([9, 9], dtype=torch.int32)
    step = functools.partial(kernels.flash_attn_with_kvcache, half(2, 1, 8, 128), *caches, *new, cache_seqlens=filled)
    show("decoding", step)


if __name__ == "__main__":
    main()
