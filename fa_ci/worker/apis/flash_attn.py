"""FlashAttention-2's seven functions."""

from typing import Any

from fa_ci.records.conformance import MLA, Spec
from fa_ci.worker.apis.base import Adapter, Prepared, added_by_forks, changed
from fa_ci.worker.apis.call import Call, unpack

# In the order of the signatures.
_TRAINING = {
    "dropout_p": 0.0,
    "softmax_scale": None,
    "causal": False,
    "window_size": (-1, -1),
    "softcap": 0.0,
    "alibi_slopes": None,
    "deterministic": False,
    "return_attn_probs": False,
}
_DECODING = {
    **dict.fromkeys(("k", "v", "rotary_cos", "rotary_sin", "cache_seqlens", "cache_batch_idx", "cache_leftpad")),
    "block_table": None,
    "softmax_scale": None,
    "causal": False,
    "window_size": (-1, -1),
    "softcap": 0.0,
    "rotary_interleaved": True,
    "alibi_slopes": None,
    "num_splits": 0,
    "return_softmax_lse": False,
}
_FIELDS = {
    "k": "new_k",
    "v": "new_v",
    "cache_seqlens": "seqlens_k",
    "return_attn_probs": "return_lse",
    "return_softmax_lse": "return_lse",
}


class FlashAttn(Adapter):
    name = "flash-attn"
    by_name = Adapter.by_name | {"sinks", "fp8", "value-dim"}
    tentative = MLA
    page_size = 256

    def lacks(self, spec: Spec) -> str | None:
        if spec.splits and spec.form != "kvcache":
            return "only flash_attn_with_kvcache has num_splits"
        if spec.fp8 == "cache":
            return "q, k and v have one dtype"
        return super().lacks(spec)

    def prepare(self, call: Call) -> Prepared:
        function = self.function(call.form)
        defaults, count = (_DECODING, 2) if call.form == "kvcache" else (_TRAINING, 3)
        options = {name: getattr(call, _FIELDS.get(name, name)) for name in defaults}
        leading, named = _leading(call), added_by_forks(function, call)
        if call.form == "paged":
            named["block_table"] = call.block_table
        if call.positional:
            leading += options.values()
        else:
            named |= changed(options, defaults)
        return lambda: unpack(function(*leading, **named), call, count)


def _leading(call: Call) -> list[Any]:
    if call.form == "qkvpacked":
        return [call.packed]
    if call.form == "varlen_qkvpacked":
        return [call.packed, call.cu_seqlens_q, call.max_seqlen_q]
    tensors = [call.q, call.k, call.v] if call.packed is None else [call.q, call.packed]
    if call.cu_seqlens_q is None:
        return tensors
    return [*tensors, call.cu_seqlens_q, call.cu_seqlens_k, call.max_seqlen_q, call.max_seqlen_k]
