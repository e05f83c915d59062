"""flash-attn's seven public functions.

Query i is at position p = i + len_k - len_q, so masks align at the bottom right. `causal` keeps the keys
up to p, `window_size` those from p - left to p + right (-1 is unbounded), and ALiBi adds
-slope * |p - key|. A query that sees no key gives zeros. On Hopper, the last bits of dq vary
from run to run unless `deterministic` is set or torch's deterministic algorithms are on.

Three things go beyond flash-attn. `sinks` holds one more score for each query head, which takes a share of
the softmax, counts in the log-sum-exp, and has a gradient. v, with the output, can have a head dim of its own.
And for inference, k and v can be fp8 (e4m3), with q or without. `k_descale` and its like then hold a factor for
each sequence and KV head, as in FlashAttention-3. Queries in fp8 give an output in bf16.
"""

from typing import Any, TypeAlias

import torch
from torch import Tensor

from fa_kernels import checks, ops
from fa_kernels.problem import UNBOUNDED, Problem

Output: TypeAlias = Tensor | tuple[Tensor, ...]

# fmt: off


def flash_attn_func(
    q: Tensor, k: Tensor, v: Tensor, dropout_p: float = 0.0, softmax_scale: float | None = None, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), softcap: float = 0.0, alibi_slopes: Tensor | None = None,
    deterministic: bool = False, return_attn_probs: bool = False, *, sinks: Tensor | None = None,
    q_descale: Tensor | None = None, k_descale: Tensor | None = None, v_descale: Tensor | None = None,
) -> Output:
    """q is (batch, len_q, heads, dim); k and v are (batch, len_k, kv_heads, dim).

    With `return_attn_probs` it returns the output, the log-sum-exp and, under dropout, the signed weights.
    """
    q, k, v = _autocast(q, k, v)
    checks.batched(q, k, v)
    options = (dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic, sinks)
    problem = _problem(q, k, None, None, None, q.shape[1], k.shape[1], *options, (q_descale, k_descale, v_descale))
    return _attend(q, k, v, problem, return_attn_probs)


def flash_attn_qkvpacked_func(
    qkv: Tensor, dropout_p: float = 0.0, softmax_scale: float | None = None, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), softcap: float = 0.0, alibi_slopes: Tensor | None = None,
    deterministic: bool = False, return_attn_probs: bool = False, *, sinks: Tensor | None = None,
) -> Output:
    """qkv is (batch, length, 3, heads, dim)."""
    (qkv,) = _autocast(qkv)
    checks.first("qkv", qkv, ("batch", "length", 3, "heads", "dim"))
    q, k, v = qkv.unbind(2)
    return flash_attn_func(
        q, k, v, dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic, return_attn_probs,
        sinks=sinks,
    )


def flash_attn_kvpacked_func(
    q: Tensor, kv: Tensor, dropout_p: float = 0.0, softmax_scale: float | None = None, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), softcap: float = 0.0, alibi_slopes: Tensor | None = None,
    deterministic: bool = False, return_attn_probs: bool = False, *, sinks: Tensor | None = None,
) -> Output:
    """kv is (batch, len_k, 2, kv_heads, dim)."""
    q, kv = _autocast(q, kv)
    checks.first("q", q, ("batch", "len_q", "heads", "dim"))
    checks.keys("kv", kv, (q.shape[0], "len_k", 2), q)
    k, v = kv.unbind(2)
    return flash_attn_func(
        q, k, v, dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic, return_attn_probs,
        sinks=sinks,
    )


def flash_attn_varlen_func(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, max_seqlen_q: int, max_seqlen_k: int,
    dropout_p: float = 0.0, softmax_scale: float | None = None, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), softcap: float = 0.0, alibi_slopes: Tensor | None = None,
    deterministic: bool = False, return_attn_probs: bool = False, block_table: Tensor | None = None,
    *, sinks: Tensor | None = None,
    q_descale: Tensor | None = None, k_descale: Tensor | None = None, v_descale: Tensor | None = None,
) -> Output:
    """Sequences laid end to end: q is (total_q, heads, dim), with int32 offsets of length batch + 1.

    With `block_table`, k and v are (pages, page_size, kv_heads, dim), and there is no backward pass.
    """
    q, k, v = _autocast(q, k, v)
    widest, widest_v = (checks.MAX_HEAD_DIM,) * 2 if block_table is None else checks.MAX_IN_A_CACHE
    checks.first("q", q, ("total_q", "heads", "dim"), widest)
    checks.keys("k", k, ("total_k",) if block_table is None else ("pages", "page_size"), q)
    checks.values("v", v, k, widest_v)
    cu_q = checks.offsets("cu_seqlens_q", cu_seqlens_q, "batch + 1", q)
    cu_k = checks.offsets("cu_seqlens_k", cu_seqlens_k, cu_q.shape[0], q)
    table = checks.indices("block_table", block_table, (cu_q.shape[0] - 1, "pages_per_sequence"), q)
    len_q, len_k = checks.count("max_seqlen_q", max_seqlen_q), checks.count("max_seqlen_k", max_seqlen_k)
    if table is not None:
        checks.pages("k", k)
        len_k = checks.held_by_the_table(len_k, table, k)
        if dropout_p:
            raise ValueError("block_table is for inference, and does not go with dropout_p")
    options = (dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic, sinks)
    problem = _problem(q, k, cu_q, cu_k, table, len_q, len_k, *options, (q_descale, k_descale, v_descale))
    return _attend(q, k, v, problem, return_attn_probs)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, dropout_p: float = 0.0, softmax_scale: float | None = None,
    causal: bool = False, window_size: tuple[int, int] = (-1, -1), softcap: float = 0.0,
    alibi_slopes: Tensor | None = None, deterministic: bool = False, return_attn_probs: bool = False,
    *, sinks: Tensor | None = None,
) -> Output:
    """qkv is (total, 3, heads, dim)."""
    (qkv,) = _autocast(qkv)
    checks.first("qkv", qkv, ("total", 3, "heads", "dim"))
    cu, longest = checks.offsets("cu_seqlens", cu_seqlens, "batch + 1", qkv), checks.count("max_seqlen", max_seqlen)
    q, k, v = qkv.unbind(1)
    return flash_attn_varlen_func(
        q, k, v, cu, cu, longest, longest,
        dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic, return_attn_probs,
        sinks=sinks,
    )


def flash_attn_varlen_kvpacked_func(
    q: Tensor, kv: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, max_seqlen_q: int, max_seqlen_k: int,
    dropout_p: float = 0.0, softmax_scale: float | None = None, causal: bool = False,
    window_size: tuple[int, int] = (-1, -1), softcap: float = 0.0, alibi_slopes: Tensor | None = None,
    deterministic: bool = False, return_attn_probs: bool = False, *, sinks: Tensor | None = None,
) -> Output:
    """kv is (total_k, 2, kv_heads, dim)."""
    q, kv = _autocast(q, kv)
    checks.first("q", q, ("total_q", "heads", "dim"))
    checks.keys("kv", kv, ("total_k", 2), q)
    k, v = kv.unbind(1)
    return flash_attn_varlen_func(
        q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k,
        dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic, return_attn_probs,
        sinks=sinks,
    )


def flash_attn_with_kvcache(
    q: Tensor, k_cache: Tensor, v_cache: Tensor, k: Tensor | None = None, v: Tensor | None = None,
    rotary_cos: Tensor | None = None, rotary_sin: Tensor | None = None, cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None, cache_leftpad: Tensor | None = None, block_table: Tensor | None = None,
    softmax_scale: float | None = None, causal: bool = False, window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0.0, rotary_interleaved: bool = True, alibi_slopes: Tensor | None = None, num_splits: int = 0,
    return_softmax_lse: bool = False, *, sinks: Tensor | None = None,
    q_descale: Tensor | None = None, k_descale: Tensor | None = None, v_descale: Tensor | None = None,
) -> Output:
    """Writes k and v into the caches at `cache_seqlens`, in place, and attends to the caches. No backward pass.

    The caches are (slots, capacity, kv_heads, dim), or (pages, page_size, kv_heads, dim) with `block_table`.
    Rotary embedding turns the new keys at successive positions. It turns the queries likewise under a
    mask, and else all at `cache_seqlens`. For latent attention, pass `k_cache[..., :512]` as `v_cache`: the
    cache is then read once.
    """
    q, k, v = _autocast(q, k, v)
    checks.first("q", q, ("batch", "len_q", "heads", "dim"), checks.MAX_IN_A_CACHE[0])
    batch = q.shape[0]
    table = checks.indices("block_table", block_table, (batch, "pages_per_sequence"), q)
    slots = checks.indices("cache_batch_idx", cache_batch_idx, (batch,), q)
    padding = checks.indices("cache_leftpad", cache_leftpad, (batch,), q)
    capacity = checks.caches(q, k_cache, v_cache, table, slots, padding)
    appended = checks.new_tokens(k, v, k_cache, v_cache, batch)
    filled = checks.filled(cache_seqlens, k is not None, appended, capacity, q)
    cos, sin = checks.rotary(rotary_cos, rotary_sin, k, q, cache_seqlens)
    options = (0.0, softmax_scale, causal, window_size, softcap, alibi_slopes, False, sinks)
    problem = _problem(q, k_cache, None, None, table, q.shape[1], capacity, *options, (q_descale, k_descale, v_descale))
    masked = problem.left < UNBOUNDED or problem.right < UNBOUNDED
    out, lse = ops.decode(
        *(_unit_stride(q.detach()), k_cache, v_cache),
        *(None if each is None else _unit_stride(each.detach()) for each in (k, v)),
        *(cos, sin, filled, slots, padding, bool(rotary_interleaved), masked, checks.count("num_splits", num_splits)),
        problem=problem if problem.sinks is None else problem._replace(sinks=problem.sinks.detach()),
    )
    return (out, lse) if return_softmax_lse else out


# fmt: on


def _autocast(*tensors: Any) -> tuple[Any, ...]:
    """Under autocast, inputs take its dtype, as they do in PyTorch's own attention."""
    if not torch.is_autocast_enabled():
        return tensors
    dtype = torch.get_autocast_dtype("cuda") if hasattr(torch, "get_autocast_dtype") else torch.get_autocast_gpu_dtype()
    eligible = (torch.float32, torch.float16, torch.bfloat16)
    return tuple(each.to(dtype) if isinstance(each, Tensor) and each.dtype in eligible else each for each in tensors)


def _unit_stride(tensor: Tensor) -> Tensor:
    return tensor if tensor.stride(-1) == 1 else tensor.contiguous()


def _problem(
    q: Tensor,
    k: Tensor,
    cu_q: Tensor | None,
    cu_k: Tensor | None,
    table: Tensor | None,
    len_q: int,
    len_k: int,
    dropout_p: float,
    softmax_scale: float | None,
    causal: bool,
    window_size: tuple[int, int],
    softcap: float,
    alibi_slopes: Tensor | None,
    deterministic: bool,
    sinks: Tensor | None,
    descales: tuple[Tensor | None, Tensor | None, Tensor | None],
) -> Problem:
    batch = q.shape[0] if cu_q is None else cu_q.shape[0] - 1
    checks.numbers(dropout_p, softcap, k)
    if descales[0] is not None or descales[1] is not None or descales[2] is not None:
        checks.descales(descales, q, k, batch)
    slopes = checks.slopes(alibi_slopes, batch, q)
    left, right = checks.window(window_size, causal)
    # Drawn on the device, so that every replay of a CUDA graph drops other elements.
    seed = torch.randint(1 << 62, (1,), dtype=torch.int64, device=q.device) if dropout_p else None
    scale = q.shape[-1] ** -0.5 if softmax_scale is None else float(softmax_scale)
    options = (float(softcap), float(dropout_p), bool(deterministic))
    tensors = (slopes, seed, cu_q, cu_k, table, checks.sinks(sinks, q), *descales)
    return Problem(*tensors, len_q, len_k, scale, left, right, *options)


def _attend(q: Tensor, k: Tensor, v: Tensor, problem: Problem, return_attn_probs: bool) -> Output:
    q, k, v = _unit_stride(q), _unit_stride(k), _unit_stride(v)
    out, lse = ops.attend(q, k, v, problem)
    if not return_attn_probs:
        return out
    return out, lse, ops.dropout_mask(q, k, lse, problem) if problem.dropout else q.new_empty(0)
