"""What to compute, apart from q, k and v, and its translation into the arguments that all kernels share."""

import math
from typing import Any, NamedTuple

import torch

from fa_kernels import tiles

UNBOUNDED = 1 << 30
TENSOR_FIELDS = 9  # how many of the first fields of a Problem hold tensors
LOG2_E = math.log2(math.e)
_WIDE_STRIDE = (1 << 31) // 256  # from here on, offsets within one tile no longer fit 32 bits

# Lengths and counts would otherwise get a kernel each for 1, for multiples of 16 and for the rest.
UNSPECIALISED = [
    "len_q",
    "len_k",
    "heads",
    "group",
    "left",
    "right",
    "slopes_batch",
    "drop_below",
    "lse_batch",
    "lse_head",
]


class Problem(NamedTuple):
    """Flat, since it is also the signature of a custom operator."""

    slopes: torch.Tensor | None
    seed: torch.Tensor | None
    cu_q: torch.Tensor | None  # with these two, the tensors have no batch axis
    cu_k: torch.Tensor | None
    block_table: torch.Tensor | None
    sinks: torch.Tensor | None  # a score for each head, which has no value
    q_descale: torch.Tensor | None  # these three have a number for each sequence and KV head
    k_descale: torch.Tensor | None
    v_descale: torch.Tensor | None
    len_q: int  # the longest, if lengths vary
    len_k: int  # with a cache, the most that it can hold
    scale: float
    left: int
    right: int
    softcap: float
    dropout: float
    deterministic: bool = False
    # `paths` works these out.
    fp8: int = 0  # the number of the format, if there is one
    is_latent: bool = False  # v is a view of the first dims of k
    short: int = 0  # sequences with up to this many queries are another launch's

    @property
    def descales(self) -> tuple[torch.Tensor | None, ...]:
        return self.q_descale, self.k_descale, self.v_descale

    @property
    def gain(self) -> float:
        """From a product, or its tanh, to a score in base 2."""
        return (self.softcap if self.softcap > 0 else self.scale) * LOG2_E

    @property
    def slopes_batch(self) -> int:
        return self.slopes.stride(0) if self.slopes is not None and self.slopes.dim() == 2 else 0

    def batch(self, q: torch.Tensor) -> int:
        return q.shape[0] if self.cu_q is None else self.cu_q.shape[0] - 1

    def arguments(self, q: torch.Tensor, k: torch.Tensor, *others: torch.Tensor) -> dict[str, Any]:
        capped = self.softcap > 0
        return {
            "CuQ": self.cu_q,
            "CuK": self.cu_k,
            "Slopes": self.slopes,
            "Seed": self.seed,
            "len_q": self.len_q,
            "len_k": self.len_k,
            "heads": q.shape[-2],
            "group": q.shape[-2] // k.shape[-2],
            "left": self.left,
            "right": self.right,
            "slopes_batch": self.slopes_batch,
            "drop_below": round(self.dropout * (1 << 24)),
            "gain": self.gain,
            "cap_gain": 2 * LOG2_E * self.scale / self.softcap if capped else 0.0,
            "keep_gain": 1 / (1 - self.dropout),
            "CAPPED": capped,
            "DIM": q.shape[-1],
            "BLOCK_D": tiles.padded(q.shape[-1]),
            "WIDE": max(each.stride(-3) for each in (q, k, *others)) >= _WIDE_STRIDE,
        }


def strides(tensor: torch.Tensor) -> tuple[int, ...]:
    """Of batch, position and head. A tensor with no batch axis gets 0 for it."""
    return tensor.stride()[:3] if tensor.dim() == 4 else (0, *tensor.stride()[:2])


def row_strides(lse: torch.Tensor) -> tuple[int, ...]:
    """Of batch and head, for a tensor that holds one number per query."""
    return lse.stride()[:2] if lse.dim() == 3 else (0, lse.stride(0))


def value_dims(q: torch.Tensor, v: torch.Tensor) -> dict[str, int]:
    """Return the head dim of v and the width of its tiles.

    Below 64, they are no narrower than those of k. Otherwise the ptxas of Triton 3.6 can give a wrong output on
    sm_90, as it does for the head dims 40 and 24. With its optimiser off, the same kernel is right.
    """
    width = max(v.shape[-1], min(q.shape[-1], 64))
    return {"DIM_V": v.shape[-1], "BLOCK_V": tiles.padded(width)}


def output_like(q: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """Queries in fp8 give bf16."""
    return q.new_empty((*q.shape[:-1], v.shape[-1]), dtype=torch.bfloat16 if q.element_size() == 1 else q.dtype)


def rows_like(q: torch.Tensor) -> torch.Tensor:
    return q.new_empty((*q.shape[:-3], q.shape[-2], q.shape[-3]), dtype=torch.float32)


def count(length: int, block: int) -> int:
    return (length + block - 1) // block
