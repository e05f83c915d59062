"""An adapter for vLLM's Triton attention, which serves prefill and decode from one paged cache."""

import torch
from torch import Tensor
from vllm.v1.attention.ops.triton_unified_attention import KVQuantMode, unified_attention

UNSUPPORTED = ["inner-stride", "value-dim"]  # it takes no stride for the last dim of q, and has one head dim

# fmt: off


def paged(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, max_seqlen_q: int, seqlens_k: Tensor, max_seqlen_k: int,
    block_table: Tensor, softmax_scale: float, causal: bool, window_left: int, softcap: float, sinks: Tensor | None,
    alibi_slopes: Tensor | None, q_scale: Tensor | None, k_scale: Tensor | None, v_scale: Tensor | None,
) -> Tensor:
    if alibi_slopes is not None and alibi_slopes.dim() == 2:
        raise NotImplementedError("it has one slope for each head")
    if not causal and (window_left >= 0 or alibi_slopes is not None):
        raise NotImplementedError("its window and its ALiBi are causal")
    out = torch.empty(q.shape, device=q.device, dtype=q.dtype if q_scale is None else torch.bfloat16)
    unified_attention(
        q, k, v, out, cu_seqlens_q, max_seqlen_q, seqlens_k, max_seqlen_k, softmax_scale, causal,
        (window_left, 0), block_table, softcap, q_scale, k_scale, v_scale, alibi_slopes=alibi_slopes, sinks=sinks,
        kv_quant_mode=KVQuantMode.NONE if k_scale is None else KVQuantMode.FP8_PER_TENSOR,
    )
    return out
