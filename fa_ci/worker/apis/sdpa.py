"""PyTorch's `scaled_dot_product_attention`, which takes the heads before the positions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from fa_ci.records.conformance import MLA
from fa_ci.worker.apis.base import Adapter, Prepared, changed
from fa_ci.worker.apis.call import Call, Returned

_DEFAULTS = {"attn_mask": None, "dropout_p": 0.0, "is_causal": False}  # in the order of the signature


class Sdpa(Adapter):
    name = "sdpa"
    tentative = MLA

    def prepare(self, call: Call) -> Prepared:
        return prepare(self.function("sdpa"), call)


def prepare(function: Callable[..., Any], call: Call) -> Prepared:
    options = {"attn_mask": call.mask, "dropout_p": call.dropout_p, "is_causal": call.causal}
    leading: list[Any] = [each.transpose(1, 2) for each in (call.q, call.k, call.v)]
    named: dict[str, Any] = {}
    if call.positional:
        leading += options.values()
    else:
        named |= changed(options, _DEFAULTS)
    if call.softmax_scale is not None:
        named["scale"] = call.softmax_scale
    if call.q.shape[2] != call.k.shape[2]:
        named["enable_gqa"] = True

    def run() -> Returned:
        out = function(*leading, **named)
        return Returned(out.transpose(1, 2) if isinstance(out, torch.Tensor) and out.dim() == 4 else out)

    return run
