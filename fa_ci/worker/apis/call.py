"""What is to be computed, in no function's signature, and what came of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from fa_ci.records.result import Evidence


class WrongError(Exception):
    """The implementation gave a wrong answer."""

    def __init__(self, message: str, measures: Mapping[str, float] = {}) -> None:
        super().__init__(message)
        self.evidence = [Evidence(measures=dict(measures))]


@dataclass(kw_only=True)
class Call:
    """Tensors are (batch, position, head, dim), and have no batch axis where sequences lie end to end.

    With a `block_table`, k and v are (page, position, head, dim).
    """

    form: str  # a key of `records.apis.FUNCTIONS_OF`'s tables
    q: Tensor
    k: Tensor
    v: Tensor
    packed: Tensor | None = None  # the one tensor of which k and v, and perhaps q, are views
    positional: bool = False  # the options are to be passed by position

    causal: bool = False
    window_left: int = -1
    window_right: int = -1
    softmax_scale: float | None = None
    softcap: float = 0.0
    alibi_slopes: Tensor | None = None
    mask: Tensor | None = None
    sinks: Tensor | None = None  # (head,)
    dropout_p: float = 0.0
    deterministic: bool = False
    return_lse: bool = False

    q_descale: Tensor | None = None  # (sequence, KV head)
    k_descale: Tensor | None = None
    v_descale: Tensor | None = None

    cu_seqlens_q: Tensor | None = None
    cu_seqlens_k: Tensor | None = None
    max_seqlen_q: int = 0
    max_seqlen_k: int = 0

    seqlens_k: Tensor | int | None = None  # in a cache, before the new keys
    block_table: Tensor | None = None
    cache_batch_idx: Tensor | None = None
    cache_leftpad: Tensor | None = None
    new_k: Tensor | None = None
    new_v: Tensor | None = None
    rotary_cos: Tensor | None = None
    rotary_sin: Tensor | None = None
    rotary_interleaved: bool = True
    num_splits: int = 0

    @property
    def window_size(self) -> tuple[int, int]:
        return self.window_left, self.window_right

    @property
    def descales(self) -> dict[str, Tensor | None]:
        return {"q_descale": self.q_descale, "k_descale": self.k_descale, "v_descale": self.v_descale}

    @property
    def is_latent(self) -> bool:
        """Say whether it is MLA's decoding, in which the values are the keys' first 512 dims."""
        return (self.k.shape[-1], self.v.shape[-1]) == (576, 512)


class Returned(NamedTuple):
    """Nothing about these has been checked yet."""

    out: Any
    lse: Any = None  # (batch, head, position), or (head, position)
    dropout_mask: Any = None


def unpack(returned: Any, call: Call, *counts: int) -> Returned:
    """Read what a function returns: the output alone, or with the log-sum-exp as one of `counts` values."""
    if not call.return_lse:
        return Returned(returned)
    if not isinstance(returned, (tuple, list)) or len(returned) not in counts:
        raise WrongError(f"asked for the log-sum-exp, it should return {counts[0]} values")
    return Returned(returned[0], returned[1], returned[-1])
