"""What FlashAttention-3 and -4 have in common."""

import re
from collections.abc import Callable
from typing import Any

from fa_ci.records.conformance import Spec
from fa_ci.worker.apis.base import Adapter, Prepared
from fa_ci.worker.apis.call import Call, Returned, unpack
from fa_ci.worker.tracebacks import refusals

# Both refuse by `assert` or `TORCH_CHECK` what a build or a GPU lacks, in these words.
_REFUSAL = re.compile(r"not (yet )?support|only support|only \w+ supports|unsupported", re.IGNORECASE)
_LATENT = 512


class LaterRelease(Adapter):
    absent = frozenset({"dropout", "alibi", "positional-arguments"})  # the order of arguments differs by release
    reads_whole_tiles = True  # through TMA

    def lacks(self, spec: Spec) -> str | None:
        if spec.fp8 == "cache":
            return "q, k and v have one dtype"
        step = 16 if spec.fp8 else 8
        if spec.dim % step or spec.v_dim % step:
            return f"a head dim is a multiple of {step}"
        if spec.is_latent and (spec.fp8 or spec.new or spec.form == "qkvpacked"):
            return "that does not go with `qv`"
        return super().lacks(spec)


def inputs(call: Call) -> tuple[list[Any], dict[str, Any]]:
    """Return q, k and v, and the keywords that every function takes. Of 576 dims, the first 512 go through `qv`."""
    named: dict[str, Any] = {}
    if call.softmax_scale is not None:
        named["softmax_scale"] = call.softmax_scale
    for name in ("causal", "softcap", "deterministic", "num_splits"):
        if getattr(call, name):
            named[name] = getattr(call, name)
    if call.is_latent:
        return [call.q[..., _LATENT:], call.k[..., _LATENT:], call.v], named | {"qv": call.q[..., :_LATENT]}
    return [call.q, call.k, call.v], named


def prepared(function: Callable[..., Any], leading: list[Any], named: dict[str, Any], call: Call) -> Prepared:
    def run() -> Returned:
        try:
            returned = function(*leading, **named)
        except (AssertionError, RuntimeError, ValueError) as error:
            if _REFUSAL.search(str(error).partition("\n")[0]) and refusals.is_on_purpose(error):
                raise NotImplementedError(str(error)) from error
            raise
        if isinstance(returned, tuple) and returned and not call.return_lse:  # some releases always give both
            return Returned(returned[0])
        return unpack(returned, call, 2, 4)  # FlashAttention-3 adds the accumulators of its splits

    return run
