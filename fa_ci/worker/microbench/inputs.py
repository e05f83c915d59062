"""A problem's tensors, and the check of what a back end makes of them."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from fa_ci.records.apis import Precision
from fa_ci.records.problems import Problem
from fa_ci.worker import quantising
from fa_ci.worker.microbench import variants

TOLERANCE = 0.02  # of the error's norm against the result's; bf16 gives about 0.003
QUANTISED_MULTIPLE = 2  # of a quantised reference's own error, which is added to that
DESCALES = {"q": 1 / 16, "k": 1 / 32, "v": 1 / 8}  # powers of 2, so that bf16 holds the real values of fp8 inputs
_ROWS = 1024  # of the reference at a time


class WrongResultError(Exception):
    pass


class Inputs:
    """q, k and v are (batch, length, heads, dim). Variable lengths lie end to end in a batch of one."""

    def __init__(self, problem: Problem, device: str) -> None:
        self.problem = problem
        if problem.dtype != "fp16" and not quantising.has("fp8" if problem.dtype == "fp8" else "bf16"):
            raise NotImplementedError(f"this GPU or its torch has no {problem.dtype}; write a grid with `dtype: fp16`")
        dtype = torch.float16 if problem.dtype == "fp16" else torch.bfloat16
        generator = torch.Generator(device).manual_seed(0)

        def randn(lengths: list[int], heads: int, dim: int) -> torch.Tensor:
            leading = (1, sum(lengths)) if problem.is_ragged else (problem.batch, lengths[0])
            return torch.randn((*leading, heads, dim), device=device, dtype=dtype, generator=generator)

        v_dim = problem.v_dim or problem.dim
        self.d_out, self.q = (randn(problem.queries, problem.heads, dim) for dim in (v_dim, problem.dim))
        self.k = randn(problem.lengths, problem.kv_heads, problem.dim)
        self.v = self.k[..., :v_dim] if problem.is_latent else randn(problem.lengths, problem.kv_heads, v_dim)
        if problem.variant == "softcap":
            self.q *= 4  # else the scores stay so small that leaving the cap out would pass
        elif problem.scores == "peaked":
            self.q *= 6
        if problem.dtype == "fp8":
            self.q, self.k, self.v = (_held_by_fp8(getattr(self, name), DESCALES[name]) for name in "qkv")
        self.sinks = None
        if problem.variant == "sinks":  # around the log-sum-exp of a row, or else leaving them out would pass
            self.sinks = torch.linspace(5, 9, problem.heads, device=device).bfloat16().float()
        is_served = problem.dtype == "fp8" or problem.is_latent or problem.page > 0
        is_trained = problem.kind in ("dense", "varlen") and not is_served
        self.leaves = [each.requires_grad_(is_trained) for each in (self.q, self.k, self.v)]
        self._computed: dict[tuple[int, Precision | None], list[torch.Tensor]] = {}

    def as_the_output(self, out: torch.Tensor) -> torch.Tensor:
        """Give sequences that lie end to end the batch axis that the inputs have."""
        if self.problem.has_varied_lengths and out.dim() == 4:
            out = out.flatten(0, 1)
        is_flat = out.shape == self.d_out.flatten(0, 1).shape
        return out.unflatten(0, self.d_out.shape[:2]) if is_flat else out

    def check(self, results: Sequence[torch.Tensor], precision: Precision | None = None) -> None:
        """Check that the output and any gradients are finite everywhere, and right in the first and the last sequence
        and head.
        """
        precision = "fp8" if self.problem.dtype == "fp8" else precision
        like = (self.d_out, *self.leaves)
        for at, (name, actual) in enumerate(zip(("the output", "dq", "dk", "dv"), results, strict=False)):
            if actual.shape != like[at].shape:
                raise WrongResultError(f"{name} has the shape {tuple(actual.shape)}, not {tuple(like[at].shape)}")
            if not bool(actual.isfinite().all()):
                raise WrongResultError(f"{name} is not finite")
            for corner in (0, -1):
                expected = self._exact(corner, None)[at]
                error = _error(self._part(actual.detach(), corner, of_queries=at < 2).float(), expected)
                allowed = TOLERANCE + QUANTISED_MULTIPLE * _error(self._exact(corner, precision)[at], expected)
                if not error <= allowed:
                    raise WrongResultError(f"{name} is off by {error:.2g} of its norm")

    def _part(self, tensor: torch.Tensor, corner: int, *, of_queries: bool) -> torch.Tensor:
        """Cut out one sequence and the heads that share one KV head, as (length, heads, dim)."""
        group = tensor.shape[2] // self.problem.kv_heads
        length = (self.problem.queries if of_queries else self.problem.lengths)[corner]
        return tensor[0, :length, :group] if corner == 0 else tensor[-1, -length:, -group:]

    def _exact(self, corner: int, precision: Precision | None) -> list[torch.Tensor]:
        if (corner, precision) not in self._computed:
            self._computed[corner, precision] = self._compute(corner, precision)
        return self._computed[corner, precision]

    def _compute(self, corner: int, precision: Precision | None) -> list[torch.Tensor]:
        problem = self.problem
        parts = [self._part(each.detach(), corner, of_queries=each is self.q).float() for each in self.leaves]
        if precision:
            parts = [quantising.quantised(each, precision, (0, 2), quantising.LARGEST[precision]) for each in parts]
        q, k, v = (each.requires_grad_() for each in parts)
        d_out = self._part(self.d_out, corner, of_queries=True).float()
        out = torch.empty_like(d_out)
        first_head = 0 if corner == 0 else problem.heads - q.shape[1]
        for head in range(q.shape[1]):
            for start in range(0, len(q), _ROWS):
                rows = slice(start, start + _ROWS)
                plain = q[rows, head] @ k[:, 0].T * problem.dim**-0.5
                scores = variants.scores(problem, plain, first_head + head, start + len(k) - len(q))
                if self.sinks is not None:
                    scores = torch.cat([scores, self.sinks[first_head + head].expand(len(scores), 1)], 1)
                part = scores.softmax(-1)[:, : len(k)] @ v[:, 0]
                part.backward(d_out[rows, head])
                out[rows, head] = part.detach()
        return [out.detach(), q.grad, k.grad, v.grad]


def _held_by_fp8(values: torch.Tensor, descale: float) -> torch.Tensor:
    limit = quantising.LARGEST_IN_EVERY_FP8
    return (quantising.to_fp8(values.float() / descale).clamp(-limit, limit) * descale).to(values.dtype)


def _error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    # A gradient can be zero in theory, as with one key, and rounding noise in practice.
    return float((actual - expected).norm() / expected.norm().clamp(min=1e-4 * expected.numel() ** 0.5))
