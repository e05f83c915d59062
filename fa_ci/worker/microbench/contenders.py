"""Attention functions behind one signature: (q, k, v, causal), on tensors of (batch, length, heads, dim)."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

Attention = Callable[[torch.Tensor, torch.Tensor, torch.Tensor, bool], torch.Tensor]


def package(module: str, api: str) -> Attention:
    imported = importlib.import_module(module)
    if api == "sdpa":
        return functools.partial(_heads_first, imported.scaled_dot_product_attention)
    return lambda q, k, v, causal: imported.flash_attn_func(q, k, v, causal=causal)


def peers(device: str) -> dict[str, Attention]:
    if device == "cpu":
        return {"PyTorch": functools.partial(_heads_first, scaled_dot_product_attention)}
    if torch.version.hip:
        return {"PyTorch flash": functools.partial(_forced, "FLASH_ATTENTION")}
    names = {"cuDNN": "CUDNN_ATTENTION", "FlashAttention-2": "FLASH_ATTENTION"}
    return {name: functools.partial(_forced, backend) for name, backend in names.items()}


def _heads_first(function: Any, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool) -> torch.Tensor:
    return function(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), is_causal=causal).transpose(1, 2)


def _forced(backend: str, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool) -> torch.Tensor:
    with _only(backend):
        return _heads_first(scaled_dot_product_attention, q, k, v, causal)


def _only(backend: str) -> Any:
    try:
        from torch.nn.attention import SDPBackend, sdpa_kernel
    except ImportError:  # before torch 2.3
        if backend != "FLASH_ATTENTION":
            raise NotImplementedError(f"torch {torch.__version__} has no such back end") from None
        return torch.backends.cuda.sdp_kernel(enable_flash=True, enable_math=False, enable_mem_efficient=False)
    return sdpa_kernel(getattr(SDPBackend, backend))
