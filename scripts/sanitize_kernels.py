"""Runs compute-sanitizer's memcheck, racecheck and synccheck over the bundled kernels, on this machine's NVIDIA GPU.

    python scripts/sanitize_kernels.py

The calls are small, but have more tiles than the GPU has processors and end in the middle of one. Every tensor
gets an allocation of its own, so that a stray access leaves it. It exits with 1 if a tool finds anything
but the two reports that racecheck makes of warp-specialised kernels.
"""

import linecache
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fa_ci.resources import bundled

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


def unexplained(report: str) -> list[str]:
    """racecheck's places, less those where warps start and those of the mailbox of tiles. See docs/kernels.md."""
    hopper = bundled("kernels") / "fa_kernels/hopper"
    places = dict.fromkeys(re.findall(r"access at (\w+)\S*(?: in (\S+):(\d+))?", report))

    def is_known(kernel: str, file: str, line: str) -> bool:
        source = linecache.getline(str(hopper / file), int(line or 0))
        return kernel.startswith("_hopper") and bool(
            re.search(r"def _hopper|warp_specialize|if CONSUMERS|\bwords\b", source)
        )

    return [" ".join(place) for place in places if not is_known(*place)]


def main() -> int:
    program = [sys.executable, __file__, "--launch"]
    subprocess.run(program, check=True)  # compiles once for all three

    def check(tool: str) -> bool:
        command = ["compute-sanitizer", f"--tool={tool}", "--print-limit=0", "--show-backtrace=no", *program]
        environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
        summary = re.findall(r"SUMMARY: (.*)", done.stdout)
        places = unexplained(done.stdout)
        is_clean = not places if tool == "racecheck" else summary == ["0 errors"]
        passed = is_clean and bool(summary) and done.returncode == 0
        if not passed:
            print(done.stdout[:20_000])
        print(f"{tool}: {', '.join(summary)}; unexplained: {places}")
        return passed

    with ThreadPoolExecutor() as pool:
        return int(not all(list(pool.map(check, TOOLS))))


if __name__ == "__main__":
    if "--launch" in sys.argv:
        launch_all()
    else:
        sys.exit(main())
