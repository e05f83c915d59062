"""Compiled FlexAttention behind SDPA's signature."""

from typing import Any

import torch
from torch.nn.attention.flex_attention import flex_attention

# Past its limit, torch would fall back to the eager reference without a word.
for _limit in ("cache_size_limit", "accumulated_cache_size_limit"):
    setattr(torch._dynamo.config, _limit, 4096)
_compiled = torch.compile(flex_attention, fullgraph=True)


def scaled_dot_product_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    if query.is_cpu:
        raise NotImplementedError("on a CPU, FlexAttention is quite another kernel")
    if dropout_p or min(query.shape[-1], value.shape[-1]) < 16 or query.numel() == 0:
        raise NotImplementedError("FlexAttention has no dropout, no head dim under 16 and no empty input")
    mask: Any = None if attn_mask is None else attn_mask.expand(*query.shape[:3], key.shape[2])

    def causal(score: Any, batch: Any, head: Any, row: Any, column: Any) -> Any:
        return torch.where(row >= column, score, float("-inf"))

    def masked(score: Any, batch: Any, head: Any, row: Any, column: Any) -> Any:
        entry = mask[batch, head, row, column]
        return torch.where(entry, score, float("-inf")) if mask.dtype == torch.bool else score + entry

    modify = None if mask is None else masked
    if is_causal:
        modify = causal
    return _compiled(query, key, value, score_mod=modify, scale=scale, enable_gqa=enable_gqa)
