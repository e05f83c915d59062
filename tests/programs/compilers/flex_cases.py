"""Forward, backward and decoding of FlexAttention, for each argument DTYPE:HEAD_DIM:causal|full."""

import sys

import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention


def by_distance(score, batch, head, row, column):
    return score + (column - row) * 0.01


def blocks(masking, rows):
    if masking == "full":
        return None
    return create_block_mask(lambda batch, head, row, column: row >= column, None, None, rows, 256, device="cuda")


for dtype, dim, masking in (case.split(":") for case in sys.argv[1:]):
    torch.compiler.reset()
    attention = torch.compile(flex_attention, dynamic=False)
    options = {"device": "cuda", "dtype": getattr(torch, dtype), "requires_grad": True}
    q, k, v = (torch.randn(1, 2, 256, int(dim), **options) for _ in "qkv")
    out = attention(q, k, v, by_distance, blocks(masking, 256))
    out.backward(torch.randn_like(out))
    with torch.no_grad():
        attention(q[:, :, :1].contiguous(), k, v, by_distance, blocks(masking, 1))
