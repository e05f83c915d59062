"""Attention with sinks, fp8 and pages in plain torch, tile by tile. It is correct unless BUG names a fault to plant.

With PRECISION set to int8 or fp8, it quantises as such kernels do.
"""

import itertools
import os

import torch
from plain_attention import Gradient, _rotate

BUG = os.environ.get("BUG", "")
PRECISION = os.environ.get("PRECISION", "")
TILE = 32


def _quantised(values):
    if not PRECISION or values.numel() == 0:
        return values
    tiles = []
    for tile in values.detach().split(TILE):
        top = 448 if PRECISION == "fp8" else 7 if BUG == "four-bits" else 127
        scale = tile.abs().amax((0, 2), keepdim=True).clamp(min=1e-20) / top
        if PRECISION == "fp8":
            tiles.append((tile / scale).to(torch.float8_e4m3fn).float() * scale)
        else:
            tiles.append((tile / scale).round() * scale * (1.06 if BUG == "dequantised-too-large" else 1))
    return values + (torch.cat(tiles) - values).detach()


def _scaled(q, k, v, descales, at):
    """Return q, k and v in fp32. `descales` has a (sequence, KV head) tensor or None for each."""
    q_descale, k_descale, v_descale = descales
    if BUG == "fp8-v-scale-ignored":
        v_descale = None
    if BUG == "fp8-k-scale-for-v":
        v_descale = k_descale
    if BUG == "fp8-q-scale-twice":
        k_descale = q_descale
    results = []
    for tensor, descale in ((q, q_descale), (k, k_descale), (v, v_descale)):
        tensor = tensor.float()
        if descale is not None:
            own = descale[0 if BUG == "fp8-first-sequences-scales" else at]
            own = own[:1] if BUG == "fp8-first-heads-scale" else own
            tensor = tensor * own.repeat_interleave(tensor.shape[1] // len(own))[:, None]
        results.append(tensor)
    return results


def _one(q, k, v, at, scale, causal, window, softcap, sinks, descales, splits):
    """One sequence: (length, heads, dim). Returns the output and the log-sum-exp."""
    is_fp8 = q.element_size() == 1
    dtype, group = torch.bfloat16 if is_fp8 else q.dtype, q.shape[1] // k.shape[1]
    q, k, v = _scaled(q, k, v, descales, at)
    q, k = _quantised(q), _quantised(k)
    v = _quantised(v) if PRECISION == "fp8" else v
    k, v = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
    if scale is None:
        scale = (v if BUG == "scale-of-value-dim" else q).shape[-1] ** -0.5
    if BUG == "keys-cut-to-value-dim":
        q, k = q[..., : v.shape[-1]], k[..., : v.shape[-1]]
    if BUG == "latent-loses-rotary-part" and q.shape[-1] == 576:
        q, k = q[..., :512], k[..., :512]
    if BUG == "dv-cut-to-key-dim":
        v = Gradient.apply(v, lambda gradient: gradient * (torch.arange(v.shape[-1], device=v.device) < q.shape[-1]))
    scores = torch.einsum("qhd,khd->hqk", q, k) * scale
    if softcap:
        scores = softcap * (scores / softcap).tanh()
    shift = 0 if BUG == "prefill-ignores-its-context" and len(q) > 1 and splits is None else len(k) - len(q)
    ahead = torch.arange(len(k), device=q.device) - torch.arange(len(q), device=q.device)[:, None] - shift
    left, right = window[0], 0 if causal else window[1]
    seen = (ahead >= -left if left >= 0 else ahead < 1 << 30) & (ahead <= right if right >= 0 else True)
    scores = scores.masked_fill(~seen, float("-inf"))

    top = torch.full(scores.shape[:2], -1e30, device=q.device)
    nothing = 0 * (q.sum() + k.sum() + v.sum())  # so that an empty output has a gradient too
    total, acc = torch.zeros_like(top), nothing + top.new_zeros(*top.shape, v.shape[-1])
    for start in range(0, len(k), TILE):
        tile = scores[..., start : start + TILE]
        new_top = torch.maximum(top, tile.amax(-1)).detach()
        weights, shrink = (tile - new_top[..., None]).exp(), (top - new_top).exp()
        if BUG == "small-weights-skipped":
            weights = weights * (weights > 1e-3)
        total, top = total * shrink + weights.sum(-1), new_top
        if is_fp8 or PRECISION == "fp8":
            weights = weights + (weights.detach().to(torch.float8_e4m3fn).float() - weights).detach()
        if "COARSE_WEIGHTS" in os.environ:  # less accurate, but within the bounds
            weights = weights + (weights.to(dtype).float() - weights).detach()
        acc = acc * shrink[..., None] + torch.einsum("hqk,khd->hqd", weights, v[start : start + TILE])
    without_sinks = top + total.log()
    if sinks is not None:
        column = _sinks(sinks.float(), group, scale, softcap)[:, None]
        new_top = top if BUG == "sink-not-in-maximum" else torch.maximum(top, column).detach()
        times = {"sink-in-every-tile": -(-len(k) // TILE), "sink-in-every-split": splits or 1}.get(BUG, 1)
        shrink = (top - new_top).exp()
        total, acc, top = total * shrink + times * (column - new_top).exp(), acc * shrink[..., None], new_top
    out = acc / torch.where(total == 0, 1, total)[..., None]
    lse = without_sinks if BUG == "sink-not-in-lse" else top + total.log()
    return out.transpose(0, 1).to(dtype), lse.detach()


def _sinks(sinks, group, scale, softcap):
    if BUG == "sink-of-kv-head":
        return sinks[torch.arange(len(sinks)) // group]
    if BUG == "sink-scaled":
        return sinks * scale
    if BUG == "sink-capped" and softcap:
        return softcap * (sinks / softcap).tanh()
    if BUG == "sink-in-base-2":
        return sinks * 0.6931
    if BUG == "sink-has-no-gradient":
        return sinks.detach()
    if BUG == "dsinks-off-by-3-percent":
        return Gradient.apply(sinks, lambda gradient: gradient * 1.03)
    return sinks


def cut(tensor, cu_seqlens):
    if cu_seqlens is None:
        return list(tensor)
    if BUG == "offsets-of-queries-wrap" and tensor.shape[0] * tensor.stride(0) > 2**31:
        tensor = tensor.flip(0)
    return [tensor[first:last] for first, last in itertools.pairwise(cu_seqlens.tolist())]


def places(cache, at, length, table=None, slots=None):
    rows = torch.arange(length)
    if table is None:
        return torch.full_like(rows, at if slots is None else int(slots[at])), rows
    pages = rows // cache.shape[1]
    if BUG == "pages-taken-as-neighbours":
        return (table[at, 0].long() + pages) % len(cache), rows % cache.shape[1]
    return table[at].long()[pages], rows % cache.shape[1]


def cached(queries, k_cache, v_cache, lengths, left, table=None, slots=None):
    """Return each sequence's keys and values. What lies before the window is not read."""
    keys, values = [], []
    for at, length in enumerate(lengths):
        if BUG == "decodes-miss-their-own-key" and len(queries[at]) == 1 and max(map(len, queries)) > 1:
            length -= 1
        where = places(k_cache, at, length, table, slots)
        first = max(length - len(queries[at]) - left, 0) if left >= 0 else 0
        first = {"freed-pages-read": 0, "freed-page-in-first-tile": first // TILE * TILE}.get(BUG, first)
        unread = (torch.arange(length, device=k_cache.device) < first)[:, None, None]
        for found, cache in ((keys, k_cache), (values, v_cache)):
            readable = cache.float() if cache.element_size() == 1 else cache
            found.append(readable[where].masked_fill(unread, 0))
    return keys, values


def append(queries, k_cache, v_cache, k, v, lengths, table, slots, cos, sin, interleaved, is_masked):
    """Write the new keys and values, and return the queries with their rotation."""
    for at, length in enumerate(lengths):
        keys = k[at]
        if cos is not None:
            keys = _rotate(keys, cos, sin, length + torch.arange(len(keys)), interleaved)
            queries[at] = _rotate(
                queries[at], cos, sin, length + torch.arange(len(queries[at])) * is_masked, interleaved
            )
        where = tuple(each[length:] for each in places(k_cache, at, length + len(keys), table, slots))
        k_cache[where], v_cache[where] = keys, v[at]
    return queries


def attend(queries, keys, values, is_flat, scale, causal, window, softcap, sinks, descales, splits=0):
    """`splits` is None for a batch that mixes prefill and decode."""
    options = (scale, causal, window, softcap, sinks, descales, splits)
    outs, lses = zip(
        *(_one(*each, at, *options) for at, each in enumerate(zip(queries, keys, values, strict=True))), strict=True
    )
    return (torch.cat(outs), torch.cat(lses, 1)) if is_flat else (torch.stack(outs), torch.stack(lses))
