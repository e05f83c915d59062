"""Launches each kernel at each tile size, for fa-ci's compile stage. The full tier adds every option."""

import os

import torch

from fa_kernels import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache, hopper


def launch(dim, dtype, with_options):
    def randn(*shape):
        return torch.randn(shape, device="cuda", dtype=dtype, requires_grad=True)

    def int32(values):
        return torch.tensor(values, device="cuda", dtype=torch.int32)

    q, k, v = randn(1, 256, 4, dim), randn(1, 2048, 2, dim), randn(1, 2048, 2, dim)
    if not with_options:
        flash_attn_func(q, k, v, causal=True).backward(torch.randn_like(q))
        flash_attn_with_kvcache(q[:, :1], k, v, cache_seqlens=2000)
        return
    options = {"softcap": 30.0, "alibi_slopes": torch.rand(4, device="cuda"), "window_size": (64, 0)}
    lengths = (int32([0, 256]), int32([0, 2048]), 256, 2048)
    out, _, _ = flash_attn_varlen_func(q[0], k[0], v[0], *lengths, 0.1, **options, return_attn_probs=True)
    out.backward(torch.randn_like(out))
    if hopper.is_here(q.device):  # dropout took the portable path
        flash_attn_varlen_func(q[0], k[0], v[0], *lengths, **options, deterministic=True).backward(out.detach())
        flash_attn_func(k, k, v).backward(torch.randn_like(k))  # with no group of heads to share out
    for queries, keys, values in ((q, k, v[..., : dim // 2]), (q[..., : dim // 2], k[..., : dim // 2], v)):
        out = flash_attn_func(queries, keys, values, causal=True, sinks=randn(4))
        out.backward(torch.randn_like(out))
    pages = [each.detach().view(8, 256, 2, dim) for each in (k, v)]
    new = (randn(1, 256, 2, dim), randn(1, 256, 2, dim), randn(2048, 16), randn(2048, 16))
    flash_attn_with_kvcache(q, *pages, *new, 100, block_table=int32([list(range(8))]), num_splits=4, **options)


if __name__ == "__main__":
    for dim in (64, 128, 256):
        launch(dim, torch.float16, with_options=False)
        if os.environ.get("FA_CI_TIER") == "full":
            launch(dim, torch.bfloat16, with_options=True)
