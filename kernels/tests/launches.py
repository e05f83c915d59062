"""Launches each kernel at each tile size, for fa-ci's compile stage. The full tier adds every option."""

import os

import torch

from fa_kernels import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache, fp8, hopper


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


def serve(dim, v_dim, page, cache_dtype=torch.bfloat16):
    """A batch that mixes a prefill with a single token, and then five tokens for each sequence."""
    q = torch.randn(257, 16, dim, device="cuda").bfloat16()
    k = torch.zeros(2048 // page, page, 1 if dim == 576 else 4, dim, device="cuda").to(cache_dtype)
    table = torch.arange(len(k), dtype=torch.int32, device="cuda").view(2, -1)
    cu_q, cu_k = (torch.tensor(each, dtype=torch.int32, device="cuda") for each in ([0, 256, 257], [0, 1000, 2000]))
    flash_attn_varlen_func(q, k, k[..., :v_dim], cu_q, cu_k, 256, 1000, causal=True, block_table=table)
    for tokens in (5, 8):
        new = q[: 2 * tokens].unflatten(0, (2, tokens))
        flash_attn_with_kvcache(new, k, k[..., :v_dim].clone(), cache_seqlens=1000, block_table=table, causal=True)


def train_with_narrow_values():
    q, k, v = (torch.randn(1, 256, 4, dim, device="cuda").bfloat16().requires_grad_() for dim in (192, 192, 128))
    flash_attn_func(q, k, v, causal=True).backward(torch.randn_like(v))


if __name__ == "__main__":
    if os.environ.get("FA_CI_TIER") == "full":
        for sizes in ((128, 128, 16), (64, 64, 64), (192, 128, 256), (576, 512, 64)):
            serve(*sizes)
        for dtype in fp8.FORMATS:
            serve(128, 128, 16, dtype)
        train_with_narrow_values()
    for dim in (64, 128, 256):
        launch(dim, torch.float16, with_options=False)
        if os.environ.get("FA_CI_TIER") == "full":
            launch(dim, torch.bfloat16, with_options=True)
