"""Each of PyTorch's attention back ends as a module with `scaled_dot_product_attention`, and no fallback."""

from collections.abc import Callable
from typing import Any

import torch


def need_gpu(query: torch.Tensor) -> None:
    """Refuse an emulated GPU too, on which PyTorch would run its kernel for the CPU."""
    if query.is_cpu or torch.cuda.get_device_name().endswith("(emulated)"):
        raise NotImplementedError("this back end needs a real GPU")


def forced(backend: str) -> Callable[..., torch.Tensor]:
    def attention(query: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        from torch.nn.attention import SDPBackend, sdpa_kernel

        need_gpu(query)
        try:
            with sdpa_kernel(getattr(SDPBackend, backend)):
                return torch.nn.functional.scaled_dot_product_attention(query, *args, **kwargs)
        except RuntimeError as error:
            if "No available kernel" in str(error) or "No viable backend" in str(error):
                raise NotImplementedError(f"PyTorch declines these inputs for {backend}") from error
            raise

    return attention
