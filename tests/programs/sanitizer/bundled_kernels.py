"""Calls of the bundled kernels, for `fa-ci sanitize --device gpu`.

They are small, but have more tiles than the GPU has processors, and end in the middle of one.
"""

import torch

import fa_kernels


def randn(*shape):
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16, requires_grad=True)


def train(function, q, k, *arguments, **options):
    function(q, k, k, *arguments, **options).backward(torch.randn_like(q))


starts = [torch.tensor(each, dtype=torch.int32, device="cuda") for each in ([0, 300, 300, 305], [0, 270, 279, 279])]
slopes = torch.rand(48, device="cuda")
for dim in (64, 128, 256):
    q, k = randn(1, 300, 48, dim), randn(1, 330, 48, dim)
    for _ in range(2):  # the second time, the launches are repeated
        train(fa_kernels.flash_attn_func, q, k, causal=True)
    train(fa_kernels.flash_attn_func, q[:, :, :7], k[:, :, :1], causal=True)  # the group of heads is shared out
    train(fa_kernels.flash_attn_func, q[:, :, :4], k[:, :, :2], softmax_scale=9.0, deterministic=True)
    train(fa_kernels.flash_attn_func, q[:, :, :4], k[:, :, :2], dropout_p=0.1, causal=True)
    options = {"window_size": (150, 20), "softcap": 5.0, "alibi_slopes": slopes}
    train(fa_kernels.flash_attn_varlen_func, randn(305, 48, dim), randn(279, 48, dim), *starts, 300, 270, **options)
    cache, new = randn(1, 2100, 2, dim).detach(), randn(1, 1, 2, dim)
    fa_kernels.flash_attn_with_kvcache(randn(1, 1, 8, dim), cache, cache.clone(), new, new, cache_seqlens=2000)


def serve(dim, v_dim, page, dtype=torch.bfloat16):
    """The last page of the cache is in use, and so is the last row of each table."""
    k = randn(1536 // page, page, 1 if dim == 576 else 2, dim).detach().to(dtype)
    table = torch.arange(len(k), dtype=torch.int32, device="cuda").view(3, -1)
    cu_q, cu_k = (torch.tensor(each, device="cuda").int() for each in ([0, 1, 200, 202], [0, 77, 500, 1012]))
    options = {"causal": True, "block_table": table, "sinks": slopes[:16]}
    with torch.no_grad():
        fa_kernels.flash_attn_varlen_func(randn(202, 16, dim), k, k[..., :v_dim], cu_q, cu_k, 199, 512, **options)
        for tokens in (1, 70):
            q = randn(3, tokens, 16, dim)
            fa_kernels.flash_attn_with_kvcache(q, k, k[..., :v_dim], cache_seqlens=cu_k.diff(), **options)


for sizes in ((128, 128, 16), (64, 64, 64), (192, 128, 128), (576, 512, 64), (128, 128, 16, torch.float8_e4m3fn)):
    serve(*sizes)
for kv_heads in (48, 1):
    q, k, v = randn(1, 300, 48, 192), randn(1, 330, kv_heads, 192), randn(1, 330, kv_heads, 128)
    fa_kernels.flash_attn_func(q, k, v, causal=True, sinks=randn(48)).backward(randn(1, 300, 48, 128))
torch.cuda.synchronize()
