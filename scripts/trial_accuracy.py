"""Prints the error of the bundled kernels in times cuDNN's. Run it with torch and Triton, on an NVIDIA GPU.

An error is the norm of the difference from fp64, on causal attention over 2k keys.
"""

import importlib
import itertools
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "kernels"))

# How wide the scores are, and the score of the first key if it is to stand out.
SCORES = {"unit noise": (1, 0), "twice as wide": (2, 0), "six times as wide": (6, 0), "a first key of 9": (1, 9)}


def inputs(dim: int, width: float, first: float, dtype: torch.dtype) -> list[torch.Tensor]:
    q, k, v, d_out = torch.randn(4, 1, 2048, 8, dim, device="cuda")
    q *= width
    if first:
        q[..., 0], k[..., 0], k[:, 0] = 1, 0, 0
        k[:, 0, :, 0] = first * dim**0.5
    return [each.to(dtype) for each in (q, k, v, d_out)]


def ours(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return importlib.import_module("fa_kernels").flash_attn_func(q, k, v, causal=True)


def torchs(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    heads_first = (each.transpose(1, 2) for each in (q, k, v))
    with sdpa_kernel(SDPBackend.MATH if q.dtype == torch.float64 else SDPBackend.CUDNN_ATTENTION):
        return torch.nn.functional.scaled_dot_product_attention(*heads_first, is_causal=True).transpose(1, 2)


def results(attend: Callable[..., torch.Tensor], given: list[torch.Tensor]) -> torch.Tensor:
    leaves = [each.detach().requires_grad_() for each in given[:3]]
    out = attend(*leaves)
    return torch.stack([out.detach(), *torch.autograd.grad(out, leaves, given[3])]).flatten(1)


def main() -> None:
    torch.manual_seed(0)
    print(f"{'':40}  out    dq    dk    dv")
    for name, dim, dtype in itertools.product(SCORES, (64, 128, 256), (torch.bfloat16, torch.float16)):
        given = inputs(dim, *SCORES[name], dtype)
        exact = results(torchs, [each.double() for each in given])
        error, cudnns = ((results(attend, given) - exact).norm(dim=1) for attend in (ours, torchs))
        print(f"{name:18} {dim:4} {dtype!s:15}", *(f"{each:5.3f}" for each in error / cudnns))


if __name__ == "__main__":
    main()
