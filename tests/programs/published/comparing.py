"""Compares a published function with a reference in plain PyTorch, forward and backward."""

import json
import os

import torch

_generator = torch.Generator()


def seed():
    _generator.manual_seed(0)


def normal(*shape, dtype=torch.bfloat16):
    """Draw on the CPU, so that a GPU and emulation get the same values."""
    return torch.randn(shape, generator=_generator).to("cuda", dtype)


def integers(below, *shape):
    return torch.randint(below, shape, generator=_generator).cuda()


def compare(function, reference, inputs, *, limit=0.02, backward=True):
    """Require the first output and each gradient to be within `limit` of the reference, as a share of its RMS."""
    found = _results(function, inputs, backward)
    expected = _results(reference, [each.double() if each.is_floating_point() else each for each in inputs], backward)
    errors = [float((a - b).norm() / b.norm()) for a, b in zip(found, expected, strict=True)]
    if path := os.environ.get("ERRORS_FILE"):
        with open(path, "a") as file:
            print(json.dumps({os.environ["PYTEST_CURRENT_TEST"].split()[0]: max(errors)}), file=file)
    assert all(error < limit for error in errors), f"the errors are {errors}"


def _results(function, inputs, backward):
    leaves = [each.detach().clone().requires_grad_(backward and each.is_floating_point()) for each in inputs]
    output = function(*(each.clone() for each in leaves))  # some functions work in place
    if isinstance(output, tuple):
        output = output[0]
    results = [output.detach().double().clone()]
    if backward:
        weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).bfloat16()
        output.backward(weights.to(output))
        results += [each.grad.double() for each in leaves if each.requires_grad]
    return results


def attention(q, k, v, *, causal=True, window=None, softcap=None, sinks=None, slopes=None):
    """Attend within one sequence. The tensors are (length, heads, dim), and the queries are its last positions."""
    k, v = (each.repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (k, v))
    scores = torch.einsum("qhd,khd->hqk", q, k) / q.shape[-1] ** 0.5
    distance = torch.arange(len(k) - len(q), len(k), device=q.device)[:, None] - torch.arange(len(k), device=q.device)
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    if slopes is not None:
        scores = scores - slopes[:, None, None] * distance
    if causal:
        scores = scores.masked_fill((distance < 0) | (distance >= (window or len(k))), -torch.inf)
    if sinks is not None:
        scores = torch.cat([scores, sinks[:, None, None].expand(-1, len(q), 1).to(scores)], -1)
    return torch.einsum("hqk,khd->qhd", scores.softmax(-1)[..., : len(k)], v)
