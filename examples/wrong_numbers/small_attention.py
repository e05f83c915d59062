"""Attention over one block of keys, with AMD's option `kpack`. Triton 3.2 compiles it wrongly."""

import torch
import triton
import triton.language as tl


@triton.jit
def attend(q: tl.tensor, k: tl.tensor, v: tl.tensor, out: tl.tensor, LENGTH: tl.constexpr, DIM: tl.constexpr) -> None:
    at = tl.program_id(0) * LENGTH * DIM + tl.arange(0, LENGTH)[:, None] * DIM + tl.arange(0, DIM)[None, :]
    scores = tl.dot(tl.load(q + at), tl.trans(tl.load(k + at))) * DIM**-0.5
    weights = tl.exp(scores - tl.max(scores, 1)[:, None])
    sums = tl.dot(weights.to(tl.float16), tl.load(v + at))
    tl.store(out + at, sums / tl.sum(weights, 1)[:, None])


def test_attention() -> None:
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 4, 16, 16, device="cuda", dtype=torch.float16)
    out = torch.empty_like(q)
    attend[(4,)](q, k, v, out, 16, 16, num_warps=1, kpack=2)
    torch.testing.assert_close(out, torch.nn.functional.scaled_dot_product_attention(q, k, v), atol=2e-3, rtol=2e-3)
