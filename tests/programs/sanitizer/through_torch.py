"""Unwritten memory that passes through torch's operations on its way to a result."""

import torch
import triton
import triton.language as tl
from bounds import rand, twins
from faults import empty, partly_written

OPERATIONS = [
    lambda parts: parts.sum(0),
    lambda parts: parts.half().float(),
    lambda parts: rand(3, len(parts)) @ parts,
    lambda parts: torch.cat([rand(1, 4), parts]),
    lambda parts: rand(*parts.shape).add_(parts),
    lambda parts: torch.zeros_like(parts).copy_(parts * 2),
    lambda parts: parts.view(torch.int32).long() + 1,
]


@triton.jit
def three_parts(PARTS):
    tl.store(PARTS + tl.arange(0, 16), 1.0, tl.arange(0, 16) < 12)


@twins
def test_uninitialized_parts(faulty):
    for operation in OPERATIONS:
        parts = empty(4, 4)
        three_parts[(1,)](parts)
        operation(parts if faulty else parts[:3]).tolist()


@triton.jit
def halve(X, OUT):
    tl.store(OUT + tl.arange(0, 16), tl.load(X + tl.arange(0, 16)) / 2)


@twins
def test_uninitialized_sum_that_a_kernel_takes_on(faulty):
    total, out = partly_written(16 - faulty).expand(2, 16).sum(0), empty(16)
    halve[(1,)](total, out)
    out.tolist()


def test_unwritten_parts_that_are_overwritten_or_masked():
    filled, masked = partly_written(12), partly_written(12)
    filled[12:] = 0
    assert filled.sum() == 12
    assert (masked * 2).masked_fill(torch.arange(16, device="cuda") >= 12, 0).sum() == 24
