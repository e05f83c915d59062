"""liger-kernel's functional interface, against PyTorch's."""

import functools

import pytest
import torch
from comparing import compare, integers, normal
from liger_kernel.transformers import functional as liger
from torch.nn import functional

ROWS, WIDTH = 12, 200


def rms_norm(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight


def log_probabilities():
    return normal(ROWS, WIDTH, dtype=torch.float32).log_softmax(-1)


@pytest.mark.parametrize("softcap", [None, 2.0])
def test_cross_entropy(softcap):
    def reference(x, target):
        return functional.cross_entropy(softcap * torch.tanh(x / softcap) if softcap else x, target)

    function = functools.partial(liger.liger_cross_entropy, softcap=softcap)
    compare(function, reference, [normal(ROWS, WIDTH), integers(WIDTH, ROWS)])


def test_cross_entropy_with_smoothing():
    options = {"label_smoothing": 0.1, "ignore_index": 3}
    functions = [functools.partial(each, **options) for each in (liger.liger_cross_entropy, functional.cross_entropy)]
    compare(*functions, [normal(ROWS, WIDTH, dtype=torch.float32), integers(5, ROWS)], limit=1e-5)


def test_fused_linear_cross_entropy():
    inputs = [normal(ROWS, 32), normal(WIDTH, 32) / 4, integers(WIDTH, ROWS)]
    compare(liger.liger_fused_linear_cross_entropy, lambda x, w, y: functional.cross_entropy(x @ w.T, y), inputs)


def test_geglu():
    inputs = [normal(ROWS, WIDTH), normal(ROWS, WIDTH)]
    compare(liger.liger_geglu, lambda a, b: functional.gelu(a, approximate="tanh") * b, inputs)


def test_swiglu():
    compare(liger.liger_swiglu, lambda a, b: functional.silu(a) * b, [normal(ROWS, WIDTH), normal(ROWS, WIDTH)])


def test_relu_squared():
    compare(liger.liger_relu_squared, lambda x: x.relu().square(), [normal(ROWS, WIDTH)])


@pytest.mark.parametrize("mode", ["llama", "gemma", "none"])
def test_rms_norm(mode):
    function = functools.partial(liger.liger_rms_norm, eps=1e-6, casting_mode=mode)
    compare(function, rms_norm, [normal(ROWS, WIDTH), normal(WIDTH)])


def test_layer_norm():
    inputs = [normal(ROWS, WIDTH), normal(WIDTH), normal(WIDTH)]
    function = functools.partial(liger.liger_layer_norm, eps=1e-5)
    compare(function, lambda x, w, b: functional.layer_norm(x, [WIDTH], w, b), inputs)


def test_group_norm():
    inputs = [normal(*shape, dtype=torch.float32) for shape in ((2, 6, 40), (6,), (6,))]
    function = functools.partial(liger.liger_group_norm, num_channels=6, num_groups=3, eps=1e-5)
    compare(function, lambda x, w, b: functional.group_norm(x, 3, w, b), inputs, limit=1e-4)


def test_dyt():
    inputs = [normal(ROWS, WIDTH), normal(1), normal(WIDTH), normal(WIDTH)]
    compare(liger.liger_dyt, lambda x, alpha, gamma, beta: gamma * torch.tanh(alpha * x) + beta, inputs)


def test_rope():
    angles = normal(1, 10, 16).repeat(1, 1, 2)
    cos, sin = angles.cos(), angles.sin()

    def reference(q, k):
        return torch.cat([x * cos + torch.cat([-x[..., 16:], x[..., :16]], -1) * sin for x in (q, k)], 1)

    inputs = [normal(2, 4, 10, 32), normal(2, 2, 10, 32)]
    compare(lambda q, k: torch.cat(liger.liger_rope(q, k, cos, sin), 1), reference, inputs)


def test_softmax():
    compare(liger.liger_softmax, lambda x: x.softmax(-1), [normal(ROWS, WIDTH, dtype=torch.float32)], limit=1e-5)


def test_sparsemax():
    def reference(x):
        thresholds = (x.sort(descending=True).values.cumsum(-1) - 1) / torch.arange(1, WIDTH + 1, device="cuda")
        return (x - thresholds.max(-1, keepdim=True).values).relu()

    compare(liger.liger_sparsemax, reference, [normal(ROWS, WIDTH, dtype=torch.float32)], limit=1e-4)


def test_kl_div():
    target = log_probabilities().exp()
    function = functools.partial(liger.liger_kl_div, target=target, reduction="batchmean")
    compare(function, lambda x: (target * (target.log() - x)).sum() / ROWS, [log_probabilities()], limit=1e-4)


def test_jsd():
    target = log_probabilities()

    def reference(x):
        middle = ((x.exp() + target.exp()) / 2).log()
        return sum((each.exp() * (each - middle)).sum() for each in (x, target)) / (2 * ROWS)

    compare(lambda x: liger.liger_jsd(x, target), reference, [log_probabilities()], limit=1e-4)


def test_tvd():
    target = log_probabilities().exp()
    function = functools.partial(liger.liger_tvd, target=target, reduction="sum")
    compare(function, lambda x: (x - target).abs().sum() / 2, [log_probabilities().exp()], limit=1e-4)


def test_bfloat16_is_not_exact():
    function = functools.partial(liger.liger_rms_norm, eps=1e-6)
    compare(function, rms_norm, [normal(ROWS, WIDTH), normal(WIDTH)], limit=1e-4)


def test_a_weight_left_on_the_cpu():
    liger.liger_rms_norm(normal(ROWS, WIDTH), torch.ones(WIDTH), 1e-6)
