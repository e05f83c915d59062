"""What a machine with a GPU does with tensors of both sides. `g` is the GPU's, and `h` the host's."""

import copy
import io

import numpy as np
import pytest
import torch
from torch import nn


def run(code):
    g, h = torch.randn(4, 4, device="cuda"), torch.randn(4, 4)
    exec(code, {"g": g, "h": h, "torch": torch, "nn": nn, "np": np, "copy": copy, "io": io, "__name__": __name__})


@pytest.mark.parametrize(
    "code",
    [
        "g + h",
        "h * g.sum()",
        "g += h[0, :1]",
        "(g.exp() @ g).T.reshape(-1) > torch.arange(16)",
        "g.masked_fill(h > 0, 0)",
        "torch.where(h > 0, g, g)",
        "torch.cat([g, h])",
        "torch.allclose(g, h)",
        "torch.testing.assert_close(g, g.cpu())",
        "nn.Linear(4, 4)(g)",
        "nn.LayerNorm(4)(g)",
        "nn.Linear(4, 4).cuda()(h)",
        "nn.Linear(4, 4).to('cuda')(h)",
        "nn.Linear(4, 4, device='cuda').cpu()(g)",
        "nn.Parameter(h) + g",
        "g.index_select(0, torch.arange(2))",
        "h[(g > 0).any(0)]",
        "g[torch.arange(2)] = h[:2]",
        "g + torch.from_numpy(np.ones(4))",
        "g.numpy()",
        "np.asarray(g * 2)",
        "g.long() @ g.long()",
        "torch.zeros(1, device='cuda:1')",
        "torch.randn(2, device='cuda', generator=torch.Generator())",
    ],
)
def test_it_raises(code):
    with pytest.raises((RuntimeError, TypeError), match=r"device|cpu|GPU"):
        run(code)


@pytest.mark.parametrize(
    "code",
    [
        "g * h.sum() + g",
        "g[(h > 0).any(0)]",
        "g.copy_(h); h.copy_(g); g[0] = h[0]; h[1] = g[1]",
        "h[: (g > 9).sum()] + torch.zeros((g > 9).sum(), 4)",
        "torch.tensor([g.max(), g.min()]) + h[0, :2]",
        "g.cpu().numpy(); g.numpy(force=True); g.tolist()",
        "h.to(g) + h.type_as(g) + h.to(g.device) + h.cuda() + g; h + h",
        "torch.testing.assert_close(g, g.cpu(), check_device=False)",
        "nn.Linear(4, 4).cuda()(g); nn.Linear(4, 4).to(g.device)(g); nn.Linear(4, 4).to('cuda', torch.half)(g.half())",
        "nn.Linear(4, 4).cuda().to('cpu')(h); copy.deepcopy(nn.Linear(4, 4, device='cuda')).cpu()(h)",
        "with torch.device('cuda'): nn.Linear(4, 4)(g + torch.ones(4))",
        "m = nn.Linear(4, 4); o = torch.optim.Adam(m.parameters()); m(h).sum().backward(); o.step(); m.weight.grad + h",
        "m = nn.Linear(4, 4).cuda(); o = torch.optim.Adam(m.parameters()); m(g).sum().backward(); o.step()",
        "h.requires_grad_(); (d,) = torch.autograd.grad(h.cuda().sum(), h); d + h",
        "h.requires_grad_().cuda().sum().backward(); h.grad + h",
        "f = io.BytesIO(); torch.save(g, f); f.seek(0); t = torch.load(f, map_location='cpu'); t.cuda() + g; t + h",
        "nn.MultiheadAttention(4, 2).cuda()(g, g, g); nn.LSTM(4, 4).cuda()(g)",
        "nn.utils.rnn.pack_padded_sequence(g[..., None], torch.tensor([4, 3, 2, 1])).batch_sizes + h[0]",
        "g.tensor_split(torch.tensor([1, 2])); g.expand_as(h); torch.zeros_like(g, device='cpu') + h",
        "torch.randn(2, device='cuda', generator=torch.Generator('cuda'))",
    ],
)
def test_it_works(code):
    run(code)
