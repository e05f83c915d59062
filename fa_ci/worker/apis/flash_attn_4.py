"""FlashAttention-4, which is `flash_attn.cute`. It reads a cache through `flash_attn_varlen_func`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch

from fa_ci.records.conformance import Spec
from fa_ci.worker.apis import later_releases
from fa_ci.worker.apis.base import Prepared, changed, keyword
from fa_ci.worker.apis.call import Call, Returned
from fa_ci.worker.apis.later_releases import LaterRelease


class FlashAttn4(LaterRelease):
    name = "flash-attn-4"
    absent = LaterRelease.absent | {"append", "batch-index", "leftpad"}
    sinks_dtype = torch.bfloat16  # the only one that early releases take

    def lacks(self, spec: Spec) -> str | None:
        return "seqused_k is a tensor" if spec.lengths == "int" else super().lacks(spec)

    def prepare(self, call: Call) -> Prepared:
        function = self.function(call.form)
        leading, named = later_releases.inputs(call)
        if call.window_size != (-1, -1):
            named["window_size"] = tuple(None if side < 0 else side for side in call.window_size)
        if call.sinks is not None:
            named["learnable_sink"] = call.sinks
        if call.k_descale is not None:
            named |= self._scales(function, call)
        if call.return_lse:
            named["return_lse"] = True
        if call.form != "dense":
            named |= _lengths(call)
        run = later_releases.prepared(function, leading, named, call)
        return (lambda: _with_heads_first(run())) if call.is_latent and call.return_lse else run

    def _scales(self, function: Callable[..., Any], call: Call) -> dict[str, Any]:
        if "scales" in inspect.signature(function).parameters and hasattr(self.module, "TensorwiseScales"):
            return {"scales": self.module.TensorwiseScales(*call.descales.values())}
        return {keyword(function, name): value for name, value in call.descales.items()}


def _lengths(call: Call) -> dict[str, Any]:
    options: dict[str, Any] = {"seqused_k": call.seqlens_k, "page_table": call.block_table}
    if call.form in ("varlen", "paged"):
        options |= {"cu_seqlens_q": call.cu_seqlens_q, "max_seqlen_q": call.max_seqlen_q}
    if call.form == "varlen":
        options |= {"cu_seqlens_k": call.cu_seqlens_k, "max_seqlen_k": call.max_seqlen_k}
    return changed(options, {})


def _with_heads_first(returned: Returned) -> Returned:
    """With `qv`, the log-sum-exp has the heads as its last axis."""
    return returned._replace(lse=returned.lse.transpose(-1, -2)) if torch.is_tensor(returned.lse) else returned
