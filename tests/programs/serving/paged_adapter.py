"""An adapter for `serving_core`, as if that were a causal kernel over a paged cache."""

import serving_core as core

UNSUPPORTED = ["non-causal"]


def paged(q, k, v, cu_seqlens_q, seqlens_k, block_table, causal, window_left, softmax_scale, sinks, k_scale, v_scale):
    assert causal
    queries = core.cut(q, cu_seqlens_q)
    keys, values = core.cached(queries, k, v, seqlens_k.tolist(), window_left, block_table)
    scales = [None if each is None else each.expand(len(queries), 1) for each in (None, k_scale, v_scale)]
    return core.attend(queries, keys, values, True, softmax_scale, True, (window_left, 0), 0, sinks, scales, None)[0]
