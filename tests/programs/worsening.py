"""Tests that all fail, each in another style of check and by another kind of fault.

`SEED` and `THREADS` change their inputs and the order of their sums. With `WORSE=1`, each is worse in its own way.
"""

import math
import os
import unittest
import zlib

import numpy as np
import pytest
import torch

torch.set_num_threads(int(os.environ.get("THREADS", "1")))


def noise(out):
    return out + 0.01 * torch.randn_like(out)


def one_element(out):
    out[3, 5] += 0.02
    return out


def one_row(out):
    out[7] += 0.02 * torch.randn(out.shape[1])
    return out


def a_few_scaled(out):
    out[:4, 0] *= 1.05
    return out


def larger(out, ref):
    return ref + 12 * (out - ref)


def a_nan(out, ref):
    out[11, 2] = math.nan
    return out


def an_infinity(out, ref):
    out[0, 0] = -math.inf
    return out


def everywhere(out, ref):
    return ref + (out - ref).abs().max() * torch.randn_like(ref).sign()


def other_sign(out, ref):
    return -out


def zeros(out, ref):
    return torch.zeros_like(out)


def is_close(make):
    return torch.allclose(*make(), atol=1e-4)


def by_a_helper_that_says_no(make):
    assert is_close(make)


def by_allclose(make):
    out, ref = make()
    assert torch.allclose(out, ref, atol=1e-4)


def by_a_call_within_allclose(make):
    pair = make()
    assert torch.allclose(pair.pop(0), pair.pop(0), atol=1e-4)


def by_assert_close(make):
    torch.testing.assert_close(*make(), atol=1e-4, rtol=0)


def by_numpy(make):
    out, ref = make()
    np.testing.assert_allclose(out.numpy(), ref.numpy(), atol=1e-4)


def by_the_largest_error(make):
    out, ref = make()
    assert (out - ref).abs().max().item() <= 1e-4


def by_a_variable(make):
    out, ref = make()
    error = (out.float() - ref).abs()
    error = error.max().item()
    assert error < 1e-4, f"off by {error}"


def by_a_count(make):
    out, ref = make()
    wrong = int((~torch.isclose(out, ref, atol=1e-4)).sum())
    if wrong:
        raise ValueError(f"{wrong} elements differ")


def by_all(make):
    out, ref = make()
    assert ((out - ref).abs() < 1e-4).all()


def by_equal(make):
    out, ref = make()
    unittest.TestCase().assertTrue(torch.equal(out, ref))


def by_similarity(make):
    out, ref = make()
    similarity = torch.cosine_similarity(out.double().flatten(), ref.double().flatten(), 0).item()
    assert similarity > 1 - 1e-14


FAULTS = [noise, one_element, one_row, a_few_scaled]
WAYS = [larger, a_nan, an_infinity, everywhere, other_sign, zeros]


@pytest.mark.parametrize(
    ("fault", "way"), [(fault, way) for fault in FAULTS for way in WAYS if (fault, way) != (noise, everywhere)]
)
@pytest.mark.parametrize("check", [each for name, each in list(globals().items()) if name.startswith("by_")])
def test_it(check, fault, way, request):
    def make():
        torch.manual_seed(zlib.crc32(f"{request.node.name} {os.environ.get('SEED')}".encode()))
        ref = torch.randn(64, 2048) @ torch.randn(2048, 32) / 45
        out = fault(ref.clone())
        return [way(out, ref) if os.environ.get("WORSE") else out, ref]

    check(make)


def test_passes():
    assert torch.ones(2).sum() == 2
