"""FlexAttention of PyTorch 2.5.1 for an MI300, before and after the move to Triton 3.2.

    fa-ci check --arch gfx942 --triton 3.1.0 --triton 3.2.0 -- python attention.py [--one-stage]

It needs torch 2.5.1, and no GPU. FlexAttention's template asked for three stages. Triton 3.1 ignored that on AMD, and
3.2 gave each stage a buffer: https://github.com/pytorch/pytorch/issues/139882. PyTorch's fix was one stage on ROCm.
"""

import sys

import bridge
import torch
from torch.nn.attention.flex_attention import flex_attention

bridge.let_inductor_call_this_triton()
q, k, v = (torch.randn(1, 2, 256, 64, device="cuda", dtype=torch.float16) for _ in range(3))
if "--one-stage" in sys.argv:
    bridge.take_one_stage()
torch.compile(flex_attention)(q, k, v)
