"""flash-attn's interface in plain torch. It is correct unless BUG names a fault to plant.

With WORK_IN_DTYPE set, it computes in the inputs' dtype instead of fp32.
"""

import itertools
import os

import torch

BUG = os.environ.get("BUG", "")
_calls = itertools.count()


class Gradient(torch.autograd.Function):
    """Leaves a value alone and changes its gradient."""

    @staticmethod
    def forward(ctx, value, change):
        ctx.change = change
        return value.clone()

    @staticmethod
    def backward(ctx, gradient):
        return ctx.change(gradient), None


def _zero_last_row(gradient):
    return torch.cat([gradient[:-1], gradient[-1:] * 0])


def _one(q, k, v, at, dropout_p, scale, causal, window, softcap, slopes):
    """One sequence: (length, heads, dim). Returns the output, the log-sum-exp and the signed weights."""
    dtype, len_q, len_k, group = q.dtype, len(q), len(k), q.shape[1] // k.shape[1]
    if "WORK_IN_DTYPE" not in os.environ:
        q, k, v = q.float(), k.float(), v.float()
    if BUG == "dq-off-by-2-percent":
        q = Gradient.apply(q, lambda gradient: gradient * 1.02)
    if BUG == "dv-misses-last-key":
        v = Gradient.apply(v, _zero_last_row)
    if BUG == "heads-modulo":
        k, v = k.repeat(1, group, 1), v.repeat(1, group, 1)
    else:
        k, v = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
    if BUG == "group-over-16":
        v = v * (torch.arange(v.shape[1], device=v.device) % group < 16)[:, None]
    if BUG == "dk-from-one-head":
        k = Gradient.apply(
            k, lambda gradient: gradient * (torch.arange(k.shape[1], device=k.device) % group == 0)[:, None]
        )
    dim = 1 << (q.shape[-1] - 1).bit_length() if BUG == "scale-of-padded-dim" else q.shape[-1]
    scores = torch.einsum("qhd,khd->hqk", q, k) * (dim**-0.5 if scale is None or BUG == "scale-ignored" else scale)
    keys, queries = (torch.arange(length, device=q.device) for length in (len_k, len_q))
    ahead = keys - queries[:, None] - (0 if BUG == "top-left" else len_k - len_q)
    bias = 0
    if slopes is not None:
        slopes = slopes[0 if BUG == "first-slopes" else at] if slopes.dim() == 2 else slopes
        bias = (-slopes[:, None, None] * (-ahead if BUG == "alibi-signed" else ahead.abs())).to(scores.dtype)
    if softcap and BUG == "cap-after-alibi":
        scores, bias = scores + bias, 0
    if softcap:
        capped = softcap * (scores / softcap).tanh()
        scores = scores + (capped - scores).detach() if BUG == "cap-not-in-backward" else capped
    scores = scores + bias
    left, right = window[0], 0 if causal else window[1]
    seen = torch.ones(len_q, len_k, dtype=torch.bool, device=q.device)
    if BUG == "window-of-one-tile":
        left = min(left, 128)
    if BUG == "window-of-0-is-off" and left == 0:
        left = -1
    if left >= 0:
        seen &= ahead >= -left + (BUG == "window-too-short")
    if right >= 0:
        seen &= ahead <= right
    if BUG == "last-tile-dropped" and len_k > 128:
        seen &= keys < len_k // 128 * 128
    alive = seen.any(-1, keepdim=True) | (BUG == "empty-rows-nan")
    masked = scores.masked_fill(~seen & alive, float("-inf"))
    weights = masked.exp() / masked.exp().sum(-1, keepdim=True) if BUG == "no-maximum" else masked.softmax(-1)
    weights = weights * alive
    if BUG == "backward-top-left" and causal:
        other = scores.masked_fill(torch.ones_like(seen).triu(1), float("-inf")).softmax(-1)
        weights = other + (weights - other).detach()
    lse = masked.float().logsumexp(-1) * (1.4426950408889634 if BUG == "lse-base-2" else 1)
    signed = weights
    if dropout_p:
        generator = torch.Generator(q.device).manual_seed(1) if BUG == "dropout-repeats" else None
        shape = (1, len_q, len_k) if BUG == "dropout-same-for-heads" else weights.shape
        keep = torch.rand(shape, generator=generator, device=q.device) >= dropout_p * (
            0.5 if BUG == "dropout-rate" else 1
        )
        signed = torch.where(keep | (BUG == "dropout-mask-lies"), 1.0, -1.0).expand_as(weights)
        weights = weights * keep / (1 if BUG == "dropout-unscaled" else 1 - dropout_p)
    return torch.einsum("hqk,khd->qhd", weights, v).to(dtype), lse, signed


def _many(sequences, options):
    results = [_one(*each, at, *options) for at, each in enumerate(sequences)]
    outs, lses, masks = zip(*results, strict=True)
    height, width = (max(each.shape[axis] for each in masks) for axis in (1, 2))
    padded = [torch.nn.functional.pad(each, (0, width - each.shape[2], 0, height - each.shape[1])) for each in masks]
    return outs, lses, torch.stack(padded)


def flash_attn_func(
    q, k, v, dropout_p=0.0, softmax_scale=None, causal=False, window_size=(-1, -1), softcap=0.0, alibi_slopes=None,
    deterministic=False, return_attn_probs=False,
):  # fmt: skip
    if BUG == "no-softcap" and softcap:
        raise NotImplementedError("softcap")
    if BUG == "crash" and q.shape[-1] == 59:
        os.abort()
    if BUG == "hang" and q.shape[-1] == 59:
        sum(itertools.repeat(0))
    if BUG == "strides-of-k-for-v":
        v = v.as_strided(v.shape, k.stride())
    if BUG == "offsets-wrap" and (q.shape[0] - 1) * q.stride(0) >= 2**31:
        q = q.roll(1, 0)
    if BUG == "input-changed":
        q.data[:, :1, :1, :1] += 1e-3
    if BUG == "racy-gradient":
        k = Gradient.apply(k, lambda gradient: gradient * (1 + next(_calls) % 2 * 1e-3))
    options = (dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes)
    outs, lses, mask = _many(zip(q, k, v, strict=True), options)
    out = torch.stack(outs)
    if BUG == "row-unwritten" and q.shape[1] == 129:
        out = torch.cat([out[:, :128], torch.empty_like(out[:, 128:])], 1)
    return (out, torch.stack(lses), mask) if return_attn_probs else out


def flash_attn_qkvpacked_func(qkv, *args, **kwargs):
    return flash_attn_func(*qkv.unbind(2), *args, **kwargs)


def flash_attn_kvpacked_func(q, kv, *args, **kwargs):
    return flash_attn_func(q, *(kv.flip(2) if BUG == "kv-swapped" else kv).unbind(2), *args, **kwargs)


def flash_attn_varlen_func(
    q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, dropout_p=0.0, softmax_scale=None, causal=False,
    window_size=(-1, -1), softcap=0.0, alibi_slopes=None, deterministic=False, return_attn_probs=False,
    block_table=None,
):  # fmt: skip
    sequences = []
    for at, (first, last) in enumerate(itertools.pairwise(cu_seqlens_k.tolist())):
        rows = slice(int(cu_seqlens_q[at]), int(cu_seqlens_q[at + 1]))
        if BUG == "varlen-skips-after-empty" and at and cu_seqlens_q[at] == cu_seqlens_q[at - 1]:
            last = first
        if block_table is None:
            keys = slice(first, last + (BUG == "varlen-leaks"))
            sequences.append((q[rows], k[keys], v[keys]))
        else:
            sequences.append(
                (q[rows], *(each[block_table[at].long()].flatten(0, 1)[: last - first] for each in (k, v)))
            )
    causal = causal and BUG != "varlen-causal-ignored"
    outs, lses, mask = _many(sequences, (dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes))
    return (torch.cat(outs), torch.cat(lses, 1), mask) if return_attn_probs else torch.cat(outs)


def flash_attn_varlen_qkvpacked_func(qkv, cu_seqlens, max_seqlen, *args, **kwargs):
    return flash_attn_varlen_func(*qkv.unbind(1), cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, *args, **kwargs)


def flash_attn_varlen_kvpacked_func(q, kv, *args, **kwargs):
    return flash_attn_varlen_func(q, *kv.unbind(1), *args, **kwargs)


def _rotate(x, cos, sin, positions, interleaved):
    width = 2 * cos.shape[1]
    part = x[..., :width].float()
    first, second = (part[..., 0::2], part[..., 1::2]) if interleaved else part.chunk(2, -1)
    turned = torch.complex(first, second) * torch.complex(cos[positions].float(), sin[positions].float())[:, None]
    part = torch.view_as_real(turned).flatten(-2) if interleaved else torch.cat([turned.real, turned.imag], -1)
    return torch.cat([part.to(x.dtype), x[..., width:]], -1)


def flash_attn_with_kvcache(
    q, k_cache, v_cache, k=None, v=None, rotary_cos=None, rotary_sin=None, cache_seqlens=None, cache_batch_idx=None,
    cache_leftpad=None, block_table=None, softmax_scale=None, causal=False, window_size=(-1, -1), softcap=0.0,
    rotary_interleaved=True, alibi_slopes=None, num_splits=0, return_softmax_lse=False,
):  # fmt: skip
    if BUG == "cache-not-written":
        k_cache, v_cache = k_cache.clone(), v_cache.clone()
    sequences, new = [], 0 if k is None else k.shape[1]
    for at, queries in enumerate(q):
        filled = k_cache.shape[1] if cache_seqlens is None else int(torch.as_tensor(cache_seqlens).expand(len(q))[at])
        rows = torch.arange(filled + new, device=q.device)
        if block_table is not None:
            places = (block_table[at].long()[rows // k_cache.shape[1]], rows % k_cache.shape[1])
        else:
            slot = at if cache_batch_idx is None or BUG == "batch-index-ignored" else int(cache_batch_idx[at])
            places = (torch.full_like(rows, slot), rows)
        if new:
            keys = k[at]
            if rotary_cos is not None:
                interleaved = rotary_interleaved or BUG == "always-interleaved"
                keys = _rotate(keys, rotary_cos, rotary_sin, rows[filled:] * (BUG != "rotary-at-zero"), interleaved)
                advance = causal or window_size != (-1, -1) or BUG == "queries-always-advance"
                positions = filled + torch.arange(len(queries), device=q.device) * advance
                queries = _rotate(queries, rotary_cos, rotary_sin, positions, interleaved)
            written = tuple(each[filled:] for each in places)
            k_cache[written], v_cache[written] = keys, v[at]
            if BUG == "writes-past-the-end" and block_table is None:
                v_cache[slot, filled + new] = 0
        first = 0 if cache_leftpad is None or BUG == "leftpad-ignored" else int(cache_leftpad[at])
        sequences.append((queries, k_cache[places][first:], v_cache[places][first:]))
    outs, lses, _ = _many(sequences, (0.0, softmax_scale, causal, window_size, softcap, alibi_slopes))
    out = torch.stack(outs)
    if BUG == "reads-unused-cache":
        out = out + 0 * v_cache.sum()
    if BUG == "empty-splits-nan" and num_splits > min(len(each[1]) for each in sequences):
        out = out * float("nan")
    if BUG == "seqlens-advanced" and isinstance(cache_seqlens, torch.Tensor):
        cache_seqlens += new
    return (out, torch.stack(lses)) if return_softmax_lse else out
