"""FlashAttention-3, which is `hopper/flash_attn_interface.py` in flash-attention's repository."""

from typing import Any

from fa_ci.records.conformance import Spec
from fa_ci.worker.apis import later_releases
from fa_ci.worker.apis.base import Adapter, Prepared, added_by_forks, changed, keyword
from fa_ci.worker.apis.call import Call
from fa_ci.worker.apis.later_releases import LaterRelease


class FlashAttn3(LaterRelease):
    name = "flash-attn-3"
    absent = LaterRelease.absent | {"unaligned"}  # TMA needs 16 bytes, and nothing is copied for it
    by_name = Adapter.by_name | {"sinks"}

    def lacks(self, spec: Spec) -> str | None:
        is_mla = 128 < spec.dim <= 192 and 96 < spec.v_dim <= 128
        if spec.v_dim and not (is_mla or spec.dim <= 64 or spec.is_latent):
            return "only some pairs of dims can differ"
        return super().lacks(spec)

    def prepare(self, call: Call) -> Prepared:
        function = self.function(call.form)
        leading, named = later_releases.inputs(call)
        named |= added_by_forks(function, call)
        if call.window_size != (-1, -1):
            named["window_size"] = call.window_size
        if call.form == "qkvpacked":
            leading = [call.packed]
        elif call.form == "varlen":
            leading += [call.cu_seqlens_q, call.cu_seqlens_k, call.max_seqlen_q, call.max_seqlen_k]
        uses_a_cache = call.form in ("kvcache", "paged")
        if uses_a_cache:
            named |= _for_a_cache(call)
        if call.return_lse:
            named["return_softmax_lse" if uses_a_cache else keyword(function, "return_attn_probs")] = True
        return later_releases.prepared(function, leading, named, call)


def _for_a_cache(call: Call) -> dict[str, Any]:
    options = {
        "k": call.new_k,
        "v": call.new_v,
        "rotary_cos": call.rotary_cos,
        "rotary_sin": call.rotary_sin,
        "rotary_interleaved": call.rotary_interleaved,
        "cache_seqlens": call.seqlens_k,
        "cache_batch_idx": call.cache_batch_idx,
        "cache_leftpad": call.cache_leftpad,
        "page_table": call.block_table,
    }
    if call.form == "paged":
        options |= {"cu_seqlens_q": call.cu_seqlens_q, "max_seqlen_q": call.max_seqlen_q}
    return changed(options, {"rotary_interleaved": True})
