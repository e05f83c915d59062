"""Masks and score functions of the published attn-gym: compiled FlexAttention against attention in plain PyTorch."""

import pytest
import torch
from attn_gym import masks, mods
from attn_gym.masks.document_mask import length_to_offsets
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

HEADS, LENGTH, DIM = 2, 256, 64

MASKS = {
    "causal": lambda: masks.causal_mask,
    "sliding window": lambda: masks.generate_sliding_window(48),
    "dilated window": lambda: masks.generate_dilated_sliding_window(64, 2),
    "prefix": lambda: masks.generate_prefix_lm_mask(40),
    "documents": lambda: masks.generate_doc_mask_mod(masks.causal_mask, length_to_offsets([100, 56, 100], "cuda")),
    "neighbourhood": lambda: masks.natten.generate_natten(16, 16, 5, 5),
    "batches": lambda: masks.batchify.batchify_mask_mod(masks.causal_mask, 64),
    "global window": lambda: masks.generate_global_sliding_window(32, torch.arange(LENGTH, device="cuda") % 50 == 0),
    "block diffusion": lambda: masks.block_diffusion.generate_block_diffusion_mask(LENGTH // 2, 16),
}
SCORES = {
    "alibi": lambda: mods.generate_alibi_bias(HEADS),
    "softcap": lambda: mods.generate_tanh_softcap(3),
    "sandwich": lambda: mods.sandwich.generate_sandwich_bias(HEADS, LENGTH, device="cuda"),
}


def plain(q, k, v, mask_mod, score_mod):
    batch, head = torch.zeros((), dtype=torch.int64, device="cuda"), torch.arange(HEADS, device="cuda")[:, None, None]
    rows, columns = torch.arange(LENGTH, device="cuda")[:, None], torch.arange(LENGTH, device="cuda")
    scores = q.float() @ k.float().mT / DIM**0.5
    if score_mod:
        scores = score_mod(scores, batch, head, rows, columns)
    if mask_mod:
        scores = scores.masked_fill(~mask_mod(batch, head, rows, columns), -torch.inf)
    return scores.softmax(-1) @ v.float()


@pytest.mark.parametrize("name", [*MASKS, *SCORES])
def test_agrees_with_eager(name):
    torch.compiler.reset()
    torch.manual_seed(0)
    mask_mod, score_mod = (MASKS[name](), None) if name in MASKS else (None, SCORES[name]())
    inputs = [torch.randn(1, HEADS, LENGTH, DIM, device="cuda", dtype=torch.half, requires_grad=True) for _ in "qkv"]
    blocks = mask_mod and create_block_mask(mask_mod, None, None, LENGTH, LENGTH, device="cuda")
    upstream = torch.randn_like(inputs[0])
    compiled = torch.compile(flex_attention)(*inputs, score_mod=score_mod, block_mask=blocks)
    expected = plain(*inputs, mask_mod, score_mod).half()
    results = [[out, *torch.autograd.grad(out, inputs, upstream)] for out in (compiled, expected)]
    torch.testing.assert_close(*results, atol=0.01, rtol=0.01)
