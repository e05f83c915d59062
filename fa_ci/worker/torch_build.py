"""Prints 1 if this torch was built with an attention back end, or else 0.

    python -m fa_ci.worker.torch_build flash|efficient|cudnn

On a GPU the back end is forced, and either refuses or has to be right. Math attention always has to be right.
"""

from __future__ import annotations

import mmap
import sys
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

_BACKENDS = {"flash": SDPBackend.FLASH_ATTENTION, "efficient": SDPBackend.EFFICIENT_ATTENTION}
# The compiler drops this message from a build that has the back end.
_NO_EFFICIENT = b"USE_MEM_EFF_ATTENTION was not enabled for build"


def attend(backend: SDPBackend, device: str) -> None:
    q, k, v = torch.randn(3, 2, 4, 128, 64, generator=torch.Generator().manual_seed(0)).half()
    future = torch.ones(128, 128, dtype=torch.bool).triu(1)
    expected = (q.double() @ k.double().mT / 8).masked_fill(future, float("-inf")).softmax(-1) @ v.double()
    with sdpa_kernel(backend):
        out = torch.nn.functional.scaled_dot_product_attention(q.to(device), k.to(device), v.to(device), is_causal=True)
    if not (distance := float((out.cpu().double() - expected).abs().max())) < 0.01:
        sys.exit(f"Error: {backend.name} is off by {distance:.3g} on {device}")


def is_compiled_in(name: str) -> bool:
    """Ask the library whether it has the back end.

    The CPU's own flash attention does not count: no build option removes it.
    """
    if name == "flash":
        return torch.backends.cuda.is_flash_attention_available()
    libraries = [Path(torch.__file__).with_name("lib") / f"libtorch_{vendor}.so" for vendor in ("cuda", "hip")]
    for library in filter(Path.exists, libraries):
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
            return contents.find(_NO_EFFICIENT) < 0
    return False


def has(name: str) -> bool:
    attend(SDPBackend.MATH, "cpu")
    if name == "cudnn":  # which cases its attention takes depends on the GPU
        return torch.backends.cudnn.is_available()
    if not torch.cuda.is_available():
        print("No GPU is here, so the library was asked and the back end was not forced.")
        return is_compiled_in(name)
    attend(SDPBackend.MATH, "cuda")
    try:
        attend(_BACKENDS[name], "cuda")
    except RuntimeError as error:
        if not any(words in str(error) for words in ("No available kernel", "not enabled for build")):
            raise
        print(f"Forced, it refuses: {error}")
        return False
    return True


if __name__ == "__main__":
    print(int(has(sys.argv[1])))
