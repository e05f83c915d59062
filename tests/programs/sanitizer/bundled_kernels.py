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
torch.cuda.synchronize()
