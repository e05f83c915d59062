"""Triton kernels for fa-ci to emulate and compile."""

import torch
import triton
import triton.language as tl

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@triton.jit
def _double(x_ptr, out_ptr, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out_ptr + at, tl.load(x_ptr + at) * 2)


def double(x=None, block=16, **options):
    x = torch.ones(block, device=DEVICE) if x is None else x
    out = torch.empty_like(x)
    _double[(1,)](x, out, block, **options)
    return out


@triton.jit
def attention(q_ptr, k_ptr, v_ptr, out_ptr, length, DIM: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    q_at = (tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M))[:, None] * DIM + tl.arange(0, DIM)[None, :]
    k_at = tl.arange(0, BLOCK_N)[:, None] * DIM + tl.arange(0, DIM)[None, :]
    q = tl.load(q_ptr + q_at)
    acc = tl.zeros([BLOCK_M, DIM], tl.float32)
    for start in range(0, length, BLOCK_N):
        weights = tl.exp(tl.dot(q, tl.trans(tl.load(k_ptr + start * DIM + k_at))))
        acc = tl.dot(weights.to(q.dtype), tl.load(v_ptr + start * DIM + k_at), acc)
    tl.store(out_ptr + q_at, acc.to(q.dtype))


def attend(kernel=attention, dim=128, **settings):
    q, k, v, out = torch.zeros(4, 256, dim, device=DEVICE, dtype=torch.float16)
    kernel[lambda meta: (256 // meta["BLOCK_M"],)](q, k, v, out, 256, dim, **settings)
    return out
