"""`flash_attn_func` against plain attention in fp64."""

import pytest
import torch

from fa_kernels import flash_attn_func


def plain(q, k, v, causal, sinks=None):
    k, v = (each.repeat_interleave(q.shape[2] // k.shape[2], 2) for each in (k, v))
    scores = torch.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5
    len_q, len_k = scores.shape[-2:]
    seen = torch.ones(len_q, len_k, dtype=torch.bool, device=q.device).tril(len_k - len_q if causal else len_k)
    scores = scores.masked_fill(~seen, -1e30)
    if sinks is not None:
        scores = torch.cat([scores, sinks[:, None, None].expand(*scores.shape[:-1], 1)], -1)
    weights = scores.softmax(-1)[..., :len_k] * seen
    return torch.einsum("bhqk,bkhd->bqhd", weights, v)


def with_gradients(function, inputs, d_out, causal):
    inputs = [each.detach().requires_grad_() for each in inputs]
    out = function(*inputs, causal=causal)
    return [out.detach(), *torch.autograd.grad(out, inputs, d_out)]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["fp16", "bf16"])
@pytest.mark.parametrize("causal", [False, True], ids=["full", "causal"])
@pytest.mark.parametrize(
    ("batch", "len_q", "len_k", "heads", "kv_heads", "dim"),
    [(2, 1, 1, 1, 1, 64), (1, 129, 129, 1, 1, 64), (2, 2, 5, 3, 1, 64), (1, 70, 33, 4, 2, 128), (1, 17, 140, 1, 1, 40)],
)
def test_output_and_gradients(device, dtype, causal, batch, len_q, len_k, heads, kv_heads, dim):
    q, d_out = torch.randn(2, batch, len_q, heads, dim, device=device).to(dtype)
    k, v = torch.randn(2, batch, len_k, kv_heads, dim, device=device).to(dtype)
    actual = with_gradients(flash_attn_func, (q, k, v), d_out, causal)
    expected = with_gradients(plain, (q.double(), k.double(), v.double()), d_out.double(), causal)
    for name, ours, exact in zip(("out", "dq", "dk", "dv"), actual, expected, strict=True):
        assert ours.dtype == dtype
        bound = 2 * torch.finfo(dtype).eps * max(1.0, exact.abs().max())
        assert (ours.double() - exact).abs().max() <= bound, name


@pytest.mark.parametrize(("dim", "v_dim"), [(64, 64), (192, 128), (24, 256), (72, 24), (24, 8)])
def test_sinks_and_a_value_dim_of_its_own(device, dim, v_dim):
    shapes = [(1, 37, 4, dim), (1, 30, 2, dim), (1, 30, 2, v_dim), (4,)]
    ours = [torch.randn(shape, device=device).half().requires_grad_() for shape in shapes]
    exact = [each.detach().double().requires_grad_() for each in ours]
    out, wanted = flash_attn_func(*ours[:3], causal=True, sinks=ours[3]), plain(*exact[:3], True, exact[3])
    d_out = torch.randn_like(out)
    actual = [out, *torch.autograd.grad(out, ours, d_out)]
    expected = [wanted, *torch.autograd.grad(wanted, exact, d_out.double())]
    for name, found, right in zip(("out", "dq", "dk", "dv", "dsinks"), actual, expected, strict=True):
        assert (found.double() - right).abs().max() <= 4e-3 * max(1.0, right.abs().max()), name
