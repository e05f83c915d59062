"""`serving_core` behind the signatures of FlashAttention-3."""

import serving_core as core
import torch


def _joined(q, k, v, qv):
    return (q, k) if qv is None else (torch.cat([qv, q], -1), torch.cat([v, k], -1))


def flash_attn_varlen_func(
    q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, seqused_q=None, seqused_k=None,
    softmax_scale=None, causal=False, qv=None, q_descale=None, k_descale=None, v_descale=None, window_size=(-1, -1),
    attention_chunk=0, softcap=0.0, num_splits=1, pack_gqa=None, deterministic=False, sm_margin=0,
    return_attn_probs=False,
):  # fmt: skip
    q, k = _joined(q, k, v, qv)
    tensors = (core.cut(q, cu_seqlens_q), core.cut(k, cu_seqlens_k), core.cut(v, cu_seqlens_k))
    options = (softmax_scale, causal, window_size, softcap, None, (q_descale, k_descale, v_descale))
    out, lse = core.attend(*tensors, cu_seqlens_q is not None, *options)
    return (out, lse) if return_attn_probs else out


def flash_attn_func(
    q, k, v, softmax_scale=None, causal=False, qv=None, q_descale=None, k_descale=None, v_descale=None,
    window_size=(-1, -1), attention_chunk=0, softcap=0.0, num_splits=1, pack_gqa=None, deterministic=False,
    sm_margin=0, return_attn_probs=False,
):  # fmt: skip
    return flash_attn_varlen_func(
        q, k, v, None, None, None, None, None, None, softmax_scale, causal, qv, q_descale, k_descale, v_descale,
        window_size, softcap=softcap, return_attn_probs=return_attn_probs,
    )  # fmt: skip


def flash_attn_qkvpacked_func(qkv, return_attn_probs=False, **options):
    return flash_attn_func(*qkv.unbind(2), return_attn_probs=return_attn_probs, **options)


def flash_attn_with_kvcache(
    q, k_cache, v_cache, k=None, v=None, qv=None, rotary_cos=None, rotary_sin=None, cache_seqlens=None,
    cache_batch_idx=None, cache_leftpad=None, page_table=None, cu_seqlens_q=None, cu_seqlens_k_new=None,
    max_seqlen_q=None, rotary_seqlens=None, q_descale=None, k_descale=None, v_descale=None, softmax_scale=None,
    causal=False, window_size=(-1, -1), attention_chunk=0, softcap=0.0, rotary_interleaved=True,
    scheduler_metadata=None, num_splits=0, pack_gqa=None, sm_margin=0, return_softmax_lse=False,
):  # fmt: skip
    q, k_cache = _joined(q, k_cache, v_cache, qv)
    queries, where = core.cut(q, cu_seqlens_q), (page_table, cache_batch_idx)
    filled = k_cache.shape[1] if cache_seqlens is None else cache_seqlens
    lengths = torch.as_tensor(filled).expand(len(queries)).tolist()
    if k is not None:
        rotary = (rotary_cos, rotary_sin, rotary_interleaved, causal or window_size != (-1, -1))
        queries = core.append(queries, k_cache, v_cache, k, v, lengths, *where, *rotary)
        lengths = [length + k.shape[1] for length in lengths]
    keys, values = core.cached(queries, k_cache, v_cache, lengths, window_size[0], *where)
    if cache_leftpad is not None:
        keys, values = (
            [each[first:] for each, first in zip(part, cache_leftpad, strict=True)] for part in (keys, values)
        )
    options = (softmax_scale, causal, window_size, softcap, None, (q_descale, k_descale, v_descale))
    is_flat = cu_seqlens_q is not None
    out, lse = core.attend(queries, keys, values, is_flat, *options, None if is_flat else num_splits)
    return (out, lse, None, None) if return_softmax_lse else out
