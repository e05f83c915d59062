"""Runs compute-sanitizer's memcheck, racecheck and synccheck over the bundled kernels, on this machine's NVIDIA GPU.

    python scripts/sanitize_kernels.py

The calls are small, but have more tiles than the GPU has processors and end in the middle of one. Every tensor
gets an allocation of its own, so that a stray access leaves it. It exits with 1 if a tool finds anything.
"""

import os
import subprocess
import sys
from typing import Any

TOOLS = ("memcheck", "racecheck", "synccheck")


def launch_all() -> None:
    import torch

    import fa_kernels

    def randn(*shape: int) -> torch.Tensor:
        return torch.randn(shape, device="cuda", dtype=torch.bfloat16, requires_grad=True)

    def train(function: Any, q: torch.Tensor, k: torch.Tensor, *arguments: Any, **options: Any) -> None:
        function(q, k, k, *arguments, **options).backward(torch.randn_like(q))

    starts = [torch.tensor(each, dtype=torch.int32, device="cuda") for each in ([0, 300, 300, 305], [0, 270, 279, 279])]
    slopes = torch.rand(48, device="cuda")
    for dim in (64, 128):
        q, k = randn(1, 300, 48, dim), randn(1, 330, 48, dim)
        train(fa_kernels.flash_attn_func, q, k, causal=True)
        train(fa_kernels.flash_attn_func, q[:, :, :4], k[:, :, :2], softmax_scale=9.0, deterministic=True)
        train(fa_kernels.flash_attn_func, q[:, :, :4], k[:, :, :2], dropout_p=0.1, causal=True)
        options = {"window_size": (150, 20), "softcap": 5.0, "alibi_slopes": slopes}
        train(fa_kernels.flash_attn_varlen_func, randn(305, 48, dim), randn(279, 48, dim), *starts, 300, 270, **options)
        cache, new = randn(1, 2100, 2, dim).detach(), randn(1, 1, 2, dim)
        fa_kernels.flash_attn_with_kvcache(randn(1, 1, 8, dim), cache, cache.clone(), new, new, cache_seqlens=2000)
    long = randn(1, 7001, 1, 64)
    fa_kernels.flash_attn_func(randn(1, 190, 80, 64), long, long)  # three consumers
    torch.cuda.synchronize()


def main() -> int:
    program = [sys.executable, __file__, "--launch"]
    subprocess.run(program, check=True)  # compiles once for all three
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    options = ["--error-exitcode=1", "--print-limit=20"]
    runs = {
        tool: subprocess.Popen(["compute-sanitizer", f"--tool={tool}", *options, *program], env=environment)
        for tool in TOOLS
    }
    codes = {tool: run.wait() for tool, run in runs.items()}
    for tool, code in codes.items():
        print(f"{tool}: {'found something, or failed' if code else 'clean'}")
    return int(any(codes.values()))


if __name__ == "__main__":
    if "--launch" in sys.argv:
        launch_all()
    else:
        sys.exit(main())
