"""fla-core's operators, against its own naive versions or a recurrence."""

import functools
import importlib

import pytest
import torch
from comparing import attention, compare, normal
from torch.nn import functional

LENGTH, HEADS, DIM = 80, 2, 32


def operator(name):
    family = name.removeprefix("fused_recurrent_").removeprefix("fused_chunk_").removeprefix("chunk_")
    return getattr(importlib.import_module(f"fla.ops.{family.removeprefix('parallel_')}"), name)


def naive(family, name):
    function = getattr(importlib.import_module(f"fla.ops.{family}.naive"), name)
    return lambda *inputs: function(*(each.float() for each in inputs))


def qkv(dtype=torch.bfloat16, length=LENGTH):
    q, k, v = (normal(1, length, HEADS, DIM, dtype=torch.float32) for _ in range(3))
    return [each.to(dtype) for each in (functional.normalize(q, dim=-1), functional.normalize(k, dim=-1), v)]


def gate(*dims):
    return functional.logsigmoid(normal(1, LENGTH, HEADS, *dims, dtype=torch.float32)) / 4


def beta():
    return normal(1, LENGTH, HEADS).sigmoid()


def recurrence(q, k, v, g=None, beta=None):
    """Compute the gated delta rule, of which the other linear attentions here are special cases."""
    state, outputs = q.new_zeros(len(q), HEADS, DIM, DIM), []
    for t in range(q.shape[1]):
        if g is not None:
            state = state * g[:, t].exp().reshape(len(q), HEADS, -1, 1)
        value = v[:, t]
        if beta is not None:
            value = beta[:, t, :, None] * (value - (k[:, t, :, :, None] * state).sum(-2))
        state = state + k[:, t, :, :, None] * value[:, :, None]
        outputs.append((q[:, t, :, :, None] * state).sum(-2) / DIM**0.5)
    return torch.stack(outputs, 1)


@pytest.mark.parametrize("form", ["chunk", "fused_recurrent"])
def test_gla(form):
    compare(operator(f"{form}_gla"), recurrence, [*qkv(), gate(DIM)])


@pytest.mark.parametrize("form", ["chunk", "fused_chunk", "fused_recurrent", "parallel"])
def test_simple_gla(form):
    compare(operator(f"{form}_simple_gla"), recurrence, [*qkv(), gate()])


@pytest.mark.parametrize("form", ["chunk", "fused_recurrent"])
def test_delta_rule(form):
    compare(operator(f"{form}_delta_rule"), lambda q, k, v, b: recurrence(q, k, v, beta=b), [*qkv(), beta()])


def test_chunk_gated_delta_rule():
    compare(operator("chunk_gated_delta_rule"), recurrence, [*qkv(), gate(), beta()])


def test_fused_recurrent_gated_delta_rule():
    function = operator("fused_recurrent_gated_delta_rule")
    inputs = [*qkv(), gate(), beta()]
    compare(lambda q, k, v, g, b: function(q, k, v, g, beta=b), recurrence, inputs, backward=False)


def test_chunk_kda():
    compare(operator("chunk_kda"), recurrence, [*qkv(), gate(DIM), beta()])


def test_fused_recurrent_kda():
    compare(operator("fused_recurrent_kda"), recurrence, [*qkv(), gate(DIM), beta()], backward=False)


@pytest.mark.parametrize("form", ["chunk", "parallel"])
def test_retention(form):
    def reference(q, k, v):
        decay = (1 - 2.0 ** (-5 - torch.arange(HEADS, device="cuda"))).log()
        return recurrence(q, k, v, decay.expand(1, LENGTH, HEADS))

    compare(operator(f"{form}_retention"), reference, qkv(torch.float16))


def test_chunk_linear_attn():
    compare(functools.partial(operator("chunk_linear_attn"), normalize=False), recurrence, qkv())


def test_sequences_of_several_lengths():
    def reference(*inputs):
        return torch.cat([recurrence(*(each[:, part] for each in inputs)) for part in (slice(13), slice(13, None))], 1)

    function = functools.partial(operator("chunk_gla"), cu_seqlens=torch.tensor([0, 13, LENGTH], device="cuda"))
    compare(function, reference, [*qkv(), gate(DIM)])


@pytest.mark.parametrize("form", ["chunk", "fused_recurrent"])
def test_hgrn(form):
    inputs = [normal(1, LENGTH, HEADS * DIM, dtype=torch.float32), gate(DIM).flatten(2)]
    compare(operator(f"{form}_hgrn"), naive("hgrn", "naive_recurrent_hgrn"), inputs, limit=1e-4)


@pytest.mark.parametrize("window", [None, 24])
def test_parallel_attn(window):
    function = functools.partial(operator("parallel_attn"), window_size=window)
    inputs = [normal(1, LENGTH, heads, DIM) for heads in (4, 2, 2)]
    compare(function, lambda q, k, v: attention(q[0], k[0], v[0], window=window)[None], inputs)


def test_parallel_forgetting_attn():
    compare(operator("parallel_forgetting_attn"), naive("forgetting_attn", "naive_forgetting_attn"), [*qkv(), gate()])


def test_l2norm():
    from fla.modules.norm.l2norm import l2norm

    compare(l2norm, lambda x: functional.normalize(x, dim=-1), [normal(3, 20, 48)])


def test_causal_conv1d():
    from fla.modules.causal_conv1d import causal_conv1d

    def reference(x, weight):
        return functional.silu(functional.conv1d(x.mT, weight[:, None], padding=3, groups=32)[..., :40].mT)

    compare(functools.partial(causal_conv1d, activation="silu"), reference, [normal(2, 40, 32), normal(32, 4)])


def test_float32_is_not_exact_under_tf32():
    compare(operator("chunk_simple_gla"), recurrence, [*qkv(torch.float32), gate()], limit=1e-5, backward=False)


def test_a_gate_of_the_wrong_sign():
    function = operator("chunk_simple_gla")
    compare(lambda q, k, v, g: function(q, k, v, -g), recurrence, [*qkv(), gate()], backward=False)


def test_a_backward_that_does_not_exist():
    compare(operator("fused_recurrent_kda"), recurrence, [*qkv(), gate(DIM), beta()])
