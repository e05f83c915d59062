"""Ordinary kernels, each with a function that launches it and returns what it gives and what it should."""

import torch
import triton
import triton.language as tl


@triton.jit
def _softmax(X, Y, length, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * length + columns
    scores = tl.load(X + at, mask=columns < length, other=float("-inf")).to(tl.float32)
    weights = tl.exp(scores - tl.max(scores, 0))
    tl.store(Y + at, weights / tl.sum(weights, 0), mask=columns < length)


def softmax(rows=3, length=1000, dtype=torch.float32, **options):
    scores = torch.randn(rows, length, device="cuda").to(dtype)
    weights = torch.empty_like(scores)
    _softmax[(rows,)](scores, weights, length, triton.next_power_of_2(length), **options)
    return weights, scores.double().softmax(1)


@triton.jit
def _product(A, B, C, height, width, depth, b_row, b_column, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows = tl.program_id(0) * M + tl.arange(0, M)[:, None]
    columns = tl.program_id(1) * N + tl.arange(0, N)[None, :]
    total = tl.zeros([M, N], C.dtype.element_ty)
    for start in range(0, depth, K):
        k = start + tl.arange(0, K)
        a = tl.load(A + rows * depth + k[None, :], mask=(rows < height) & (k[None, :] < depth), other=0.0)
        b = tl.load(
            B + k[:, None] * b_row + columns * b_column, mask=(k[:, None] < depth) & (columns < width), other=0.0
        )
        total = tl.dot(a, b, total, out_dtype=C.dtype.element_ty)
    tl.store(C + rows * width + columns, total, mask=(rows < height) & (columns < width))


def product(
    sizes=(80, 48, 112), tile=(64, 32, 32), dtype=torch.float16, sums=torch.float32, is_b_by_columns=False, **options
):
    height, width, depth = sizes
    scale = 30 if dtype == torch.int8 else 1
    a, b = ((torch.randn(shape, device="cuda") * scale).to(dtype) for shape in ((height, depth), (depth, width)))
    b = b.T.contiguous().T if is_b_by_columns else b
    c = torch.empty(height, width, dtype=torch.int32 if dtype == torch.int8 else sums, device="cuda")
    _product[triton.cdiv(height, tile[0]), triton.cdiv(width, tile[1])](a, b, c, *sizes, *b.stride(), *tile, **options)
    return c, a.double() @ b.double()


@triton.jit
def _attend(Q, K, V, Out, length, scale, DIM: tl.constexpr, M: tl.constexpr, N: tl.constexpr, CAUSAL: tl.constexpr):
    queries, dims = tl.program_id(0) * M + tl.arange(0, M), tl.arange(0, DIM)
    head = tl.program_id(1) * length * DIM
    at = head + queries[:, None] * DIM + dims[None, :]
    q = tl.load(Q + at, mask=queries[:, None] < length, other=0.0)
    top, total, sums = tl.full([M], -1e30, tl.float32), tl.zeros([M], tl.float32), tl.zeros([M, DIM], tl.float32)
    for start in range(0, length, N):
        keys = start + tl.arange(0, N)
        k = tl.load(K + head + keys[None, :] * DIM + dims[:, None], mask=keys[None, :] < length, other=0.0)
        is_seen = keys[None, :] < length
        if CAUSAL:
            is_seen = is_seen & (keys[None, :] <= queries[:, None])
        scores = tl.where(is_seen, tl.dot(q, k) * scale, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, kept = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        v = tl.load(V + head + keys[:, None] * DIM + dims[None, :], mask=keys[:, None] < length, other=0.0)
        sums = tl.dot(weights.to(v.dtype), v, sums * kept[:, None])
        top, total = new_top, total * kept + tl.sum(weights, 1)
    tl.store(Out + at, sums / total[:, None], mask=queries[:, None] < length)


def attend(q, k, v, tile, is_causal, **options):
    heads, length, dim = q.shape
    out, scale = torch.empty_like(q), dim**-0.5 * 1.4426950408889634
    _attend[triton.cdiv(length, tile[0]), heads](q, k, v, out, length, scale, dim, *tile, is_causal, **options)
    return out


def attention(length=100, dim=64, tile=(64, 32), dtype=torch.float16, is_causal=True, **options):
    q, k, v = torch.randn(3, 1, length, dim, device="cuda").to(dtype)
    scores = q.double() @ k.double().mT * dim**-0.5
    future = torch.ones(length, length, dtype=torch.bool, device="cuda").triu(1) & is_causal
    return attend(q, k, v, tile, is_causal, **options), scores.masked_fill(future, float("-inf")).softmax(
        2
    ) @ v.double()


def relative_error(found, expected):
    return float((found.double() - expected).abs().max() / expected.abs().max())
