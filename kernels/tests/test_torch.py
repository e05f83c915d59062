"""The kernels inside torch's machinery: autocast, `torch.compile`, CUDA graphs and the allocator."""

import pytest
import torch

from fa_kernels import flash_attn_func, flash_attn_with_kvcache
from fa_kernels.device import EMULATED

needs_gpu = pytest.mark.skipif(EMULATED, reason="needs a real GPU")


def inputs(device, length=24, dtype=torch.float16):
    return [torch.randn(1, length, 2, 64, device=device).to(dtype).requires_grad_() for _ in range(3)]


def test_autocast_gives_its_dtype_to_fp32_inputs(device):
    if device == "cpu":
        pytest.skip("needs a GPU, real or emulated")
    q, k, v = inputs(device, dtype=torch.float32)
    with torch.autocast("cuda", torch.bfloat16):
        out = flash_attn_func(q, k, v)
    assert torch.equal(out, flash_attn_func(q.bfloat16(), k.bfloat16(), v.bfloat16()))
    assert torch.autograd.grad(out.float().sum(), v)[0].dtype == torch.float32


def test_torch_func_is_refused_in_torchs_own_words(device):
    q, k, v = inputs(device)
    with pytest.raises(RuntimeError, match="functorch transforms"):
        torch.func.grad(lambda q: flash_attn_func(q, k, v).float().sum())(q)


def test_a_negative_scale_is_a_negated_query(device):
    q, k, v = inputs(device)
    negated = flash_attn_func(-q, k, v, softmax_scale=0.2, window_size=torch.tensor([-1, 0]))
    torch.testing.assert_close(flash_attn_func(q, k, v, softmax_scale=-0.2, causal=True), negated, atol=2e-3, rtol=0)


def test_an_output_that_gets_no_gradient_gives_gradients_of_zero(device):
    class GivesNoGradient(torch.autograd.Function):
        forward = staticmethod(lambda ctx, out: out.clone())
        backward = staticmethod(lambda ctx, gradient: None)

    q, k, v = inputs(device)
    gradients = torch.autograd.grad(GivesNoGradient.apply(flash_attn_func(q, k, v)).float().sum(), (q, k, v))
    assert not any(each.any() for each in gradients)


@needs_gpu
@pytest.mark.skipif(not hasattr(torch.library, "custom_op"), reason="needs torch 2.4")
@pytest.mark.parametrize("dynamic", [False, True])
def test_compile_has_no_graph_break(device, dynamic):
    def train(q, k, v):
        return flash_attn_func(q * 2, k, v, causal=True, window_size=(9, -1))

    def decode(q, k_cache, v_cache):
        return flash_attn_with_kvcache(q, k_cache, v_cache, q, q, cache_seqlens=5)

    def dropping(q, k, v):
        return flash_attn_func(q, k, v, 0.5, return_attn_probs=True)

    torch._dynamo.reset()
    leaves = inputs(device)
    eager, compiled = train(*leaves), torch.compile(train, fullgraph=True, dynamic=dynamic)(*leaves)
    assert torch.equal(eager, compiled)
    gradients = (torch.autograd.grad(out, leaves, eager.detach()) for out in (eager, compiled))
    assert all(map(torch.equal, *gradients))
    q, *caches = (each.detach() for each in leaves)
    copies = [each.clone() for each in caches]
    assert torch.equal(
        decode(q[:, :1], *caches), torch.compile(decode, fullgraph=True, dynamic=dynamic)(q[:, :1], *copies)
    )
    assert all(map(torch.equal, caches, copies))
    mask = torch.compile(dropping, fullgraph=True, dynamic=dynamic)(*leaves)[2][..., :24, :24]
    assert 0.4 < (mask < 0).float().mean() < 0.6


@pytest.mark.skipif(not hasattr(torch.library, "custom_op"), reason="needs torch 2.4")
def test_sinks_and_a_value_dim_go_through_the_operators(device):
    def train(q, k, v, sinks):
        return flash_attn_func(q, k, v[..., :32], causal=True, sinks=sinks)

    leaves = [*inputs(device), torch.randn(2, device=device, requires_grad=True)]
    eager, traced = train(*leaves), torch.compile(train, fullgraph=True, backend="aot_eager")(*leaves)
    assert torch.equal(eager, traced)
    gradients = (torch.autograd.grad(out, leaves, eager.detach()) for out in (eager, traced))
    assert all(map(torch.equal, *gradients))


@needs_gpu
def test_a_graph_replays_on_new_values_and_drops_anew(device):
    leaves = inputs(device)

    def step():
        out = flash_attn_func(*leaves, causal=True)
        return out.detach(), *torch.autograd.grad(out, leaves, out.detach()), flash_attn_func(*leaves, 0.5).detach()

    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        *captured, dropped = step()
    leaves[0].data.normal_()
    graph.replay()
    first = dropped.clone()
    graph.replay()
    assert all(map(torch.equal, captured, step()))
    assert not torch.equal(first, dropped)


@needs_gpu
def test_memory_grows_linearly(device):
    def allocated(length):
        """In all. A peak would depend on when autograd's thread lets go of an earlier call's tensors."""
        leaves = inputs(device, length)
        torch.cuda.reset_accumulated_memory_stats()
        torch.autograd.grad(flash_attn_func(*leaves, causal=True), leaves, leaves[0].detach())
        return torch.cuda.memory_stats()["allocated_bytes.all.allocated"]

    assert 0 < allocated(65536) <= 8.5 * allocated(8192)
