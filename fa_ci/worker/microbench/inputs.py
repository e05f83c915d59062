"""A problem's tensors, and the check of what a back end makes of them."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from fa_ci.records.problems import Problem
from fa_ci.worker.microbench import variants

TOLERANCE = 0.02  # of the error's norm against the result's; bf16 gives about 0.003
_ROWS = 1024  # of the reference at a time


class WrongResultError(Exception):
    pass


class Inputs:
    """q, k and v are (batch, length, heads, dim). Variable lengths lie end to end in a batch of one."""

    def __init__(self, problem: Problem, device: str) -> None:
        self.problem = problem
        is_old = device == "cuda" and not torch.version.hip and torch.cuda.get_device_capability()[0] < 8
        if is_old and problem.dtype == "bf16":
            raise NotImplementedError("this GPU has no bf16; write a grid with `dtype: fp16`")
        dtype = torch.bfloat16 if problem.dtype == "bf16" else torch.float16
        generator = torch.Generator(device).manual_seed(0)
        batch, keys = (1, sum(problem.lengths)) if problem.kind == "varlen" else (problem.batch, problem.length)
        queries = 1 if problem.kind == "decode" else keys
        shapes = [(batch, queries, problem.heads, problem.dim)] * 2 + [(batch, keys, problem.kv_heads, problem.dim)] * 2
        self.d_out, self.q, self.k, self.v = (
            torch.randn(shape, device=device, dtype=dtype, generator=generator) for shape in shapes
        )
        if problem.variant == "softcap":
            self.q *= 4  # else the scores stay so small that leaving the cap out would pass
        self.leaves = [each.requires_grad_(problem.kind != "decode") for each in (self.q, self.k, self.v)]
        self._expected = {corner: self._exact(corner) for corner in (0, -1)}

    def check(self, results: Sequence[torch.Tensor]) -> None:
        """Check that the output and any gradients are finite everywhere, and right in the first and the last sequence
        and head.
        """
        like = (self.q, *self.leaves)
        for at, (name, actual) in enumerate(zip(("the output", "dq", "dk", "dv"), results, strict=False)):
            if actual.shape != like[at].shape:
                raise WrongResultError(f"{name} has the shape {tuple(actual.shape)}, not {tuple(like[at].shape)}")
            if not bool(actual.isfinite().all()):
                raise WrongResultError(f"{name} is not finite")
            for corner, expected in self._expected.items():
                # A gradient can be zero in theory, as with one key, and rounding noise in practice.
                norm = expected[at].norm().clamp(min=1e-4 * expected[at].numel() ** 0.5)
                error = float((self._part(actual.detach(), corner).float() - expected[at]).norm() / norm)
                if not error <= TOLERANCE:
                    raise WrongResultError(f"{name} is off by {error:.2g} of its norm")

    def _part(self, tensor: torch.Tensor, corner: int) -> torch.Tensor:
        """Cut out one sequence and the heads that share one KV head, as (length, heads, dim)."""
        group = tensor.shape[2] // self.problem.kv_heads
        length = self.problem.lengths[corner]
        return tensor[0, :length, :group] if corner == 0 else tensor[-1, -length:, -group:]

    def _exact(self, corner: int) -> list[torch.Tensor]:
        problem = self.problem
        q, k, v = (self._part(each.detach(), corner).float().requires_grad_() for each in self.leaves)
        d_out, out = self._part(self.d_out, corner).float(), torch.empty_like(q)
        first_head = 0 if corner == 0 else problem.heads - q.shape[1]
        for head in range(q.shape[1]):
            for start in range(0, len(q), _ROWS):
                rows = slice(start, start + _ROWS)
                plain = q[rows, head] @ k[:, 0].T * problem.dim**-0.5
                part = variants.scores(problem, plain, first_head + head, start + len(k) - len(q)).softmax(-1) @ v[:, 0]
                part.backward(d_out[rows, head])
                out[rows, head] = part.detach()
        return [out.detach(), q.grad, k.grad, v.grad]
