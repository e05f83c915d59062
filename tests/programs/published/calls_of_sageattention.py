"""sageattention's int8 attention. It has no backward pass."""

import pytest
import torch
from comparing import attention, compare, normal
from sageattention import sageattn, sageattn_varlen


@pytest.mark.parametrize(
    ("causal", "dim", "dtype"), [(False, 64, "float16"), (True, 128, "bfloat16"), (True, 96, "float16")]
)
def test_sageattn(causal, dim, dtype):
    compare(
        lambda q, k, v: sageattn(q[None], k[None], v[None], tensor_layout="NHD", is_causal=causal)[0],
        lambda q, k, v: attention(q, k, v, causal=causal),
        [normal(150, heads, dim, dtype=getattr(torch, dtype)) for heads in (4, 2, 2)],
        limit=0.03,
        backward=False,
    )


def test_sageattn_varlen():
    starts = torch.tensor([0, 40, 200], dtype=torch.int32, device="cuda")
    compare(
        lambda q, k, v: sageattn_varlen(q, k, v, starts, starts, 160, 160, is_causal=True),
        lambda *inputs: torch.cat([attention(*(each[at] for each in inputs)) for at in (slice(40), slice(40, 200))]),
        [normal(200, 2, 64, dtype=torch.float16) for _ in range(3)],
        limit=0.03,
        backward=False,
    )


def test_int8_is_not_as_exact_as_float16():
    compare(
        lambda q, k, v: sageattn(q[None], k[None], v[None], tensor_layout="NHD", is_causal=True)[0],
        attention,
        [normal(150, 2, 64, dtype=torch.float16) for _ in range(3)],
        limit=0.001,
        backward=False,
    )
