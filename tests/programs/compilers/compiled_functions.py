"""Tests of compiled functions that pass on a GPU."""

import subprocess
import sys

import torch
import triton
import triton.language as tl
from torch.nn.attention.flex_attention import create_block_mask, flex_attention


def assert_like_eager(function, *inputs, reference=None, **options):
    results = []
    for each in (torch.compile(function, fullgraph=True, **options), reference or function):
        out = each(*inputs)
        results.append([out, *(torch.autograd.grad(out.square().sum(), inputs) if out.requires_grad else ())])
    torch.testing.assert_close(*results, atol=0.02, rtol=0.02)


def test_a_fused_function_with_dynamic_shapes():
    def function(x):
        assert x.is_cuda
        return (x.cos() * torch.arange(x.shape[1], device=x.device)).log_softmax(-1)

    assert_like_eager(function, torch.randn(3, 50, device="cuda", requires_grad=True), dynamic=True)


@triton.jit
def add_one(source, result, SIZE: tl.constexpr, step):
    at = tl.arange(0, SIZE) * step
    tl.store(result + at, tl.load(source + at) + 1)


def test_a_kernel_of_the_users_inside():
    def function(x):
        out = torch.empty_like(x)
        add_one[(1,)](x * 2, out, 32, 1)
        return out

    assert_like_eager(function, torch.randn(32, device="cuda"), reference=lambda x: x * 2 + 1)


def test_attention_with_grouped_heads():
    blocks = create_block_mask(lambda batch, head, row, column: row >= column, None, None, 128, 128, device="cuda")
    q, k, v = (torch.randn(1, heads, 128, 16, device="cuda").half().requires_grad_() for heads in (2, 1, 1))
    assert_like_eager(
        lambda *qkv: flex_attention(*qkv, block_mask=blocks, enable_gqa=True),
        *(q, k, v),
        reference=lambda *qkv: torch.nn.functional.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True),
    )


def test_in_a_child():
    program = "import torch; torch.compile(lambda x: x.tanh())(torch.ones(9, device='cuda'))"
    subprocess.run([sys.executable, "-c", program], check=True)
