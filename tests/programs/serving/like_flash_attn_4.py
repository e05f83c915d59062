"""`serving_core` behind the signatures of FlashAttention-4."""

from typing import Any, NamedTuple

import serving_core as core
import torch


class TensorwiseScales(NamedTuple):
    q: Any = None
    k: Any = None
    v: Any = None


def flash_attn_varlen_func(
    q, k, v, qv=None, cu_seqlens_q=None, cu_seqlens_k=None, max_seqlen_q=None, max_seqlen_k=None, min_seqlen_k=None,
    seqused_q=None, seqused_k=None, gather_kv_indices=None, page_table=None, softmax_scale=None, causal=False,
    window_size=(None, None), learnable_sink=None, softcap=0.0, num_splits=1, pack_gqa=None, deterministic=False,
    return_lse=False, scales=None,
):  # fmt: skip
    assert page_table is None or cu_seqlens_k is None
    assert -1 not in window_size
    window = [-1 if side is None else side for side in window_size]
    if qv is not None:
        q, k = torch.cat([qv, q], -1), torch.cat([v, k], -1)
    queries, is_flat = core.cut(q, cu_seqlens_q), cu_seqlens_q is not None
    if seqused_k is None:
        keys, values = core.cut(k, cu_seqlens_k), core.cut(v, cu_seqlens_k)
    else:
        keys, values = core.cached(queries, k, v, seqused_k.tolist(), window[0], page_table)
    options = (softmax_scale, causal, window, softcap, learnable_sink, scales or TensorwiseScales())
    is_mixed = is_flat and page_table is not None
    out, lse = core.attend(queries, keys, values, is_flat, *options, None if is_mixed else num_splits)
    if qv is not None:
        lse = lse.transpose(-1, -2)
    return out, lse if return_lse else None


def flash_attn_func(
    q, k, v, qv=None, gather_kv_indices=None, softmax_scale=None, causal=False, window_size=(None, None),
    learnable_sink=None, softcap=0.0, num_splits=1, pack_gqa=None, deterministic=False, return_lse=False, scales=None,
):  # fmt: skip
    return flash_attn_varlen_func(
        q, k, v, qv, softmax_scale=softmax_scale, causal=causal, window_size=window_size,
        learnable_sink=learnable_sink, softcap=softcap, return_lse=return_lse, scales=scales,
    )  # fmt: skip
