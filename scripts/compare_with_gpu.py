"""Checks that `fa-ci check` gives, with the GPU hidden, the figures and verdicts of real launches.

    python scripts/compare_with_gpu.py

It needs an NVIDIA GPU, with torch, Triton and fa-ci in this Python. It exits with 1 on any difference.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl

LENGTH = 512
PARTS = 8  # processes on each side
CONFIGURATIONS = list(
    itertools.product((64, 128, 256), (64, 128), (64, 128), (4, 8), (2, 4))
)  # dim, tile, warps, stages


@triton.jit
def attend(
    Q: tl.tensor, K: tl.tensor, V: tl.tensor, Out: tl.tensor, length: tl.tensor,
    DIM: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    q_at = (tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M))[:, None] * DIM + tl.arange(0, DIM)[None, :]
    k_at = tl.arange(0, BLOCK_N)[:, None] * DIM + tl.arange(0, DIM)[None, :]
    q = tl.load(Q + q_at)
    acc = tl.zeros([BLOCK_M, DIM], tl.float32)
    total = tl.zeros([BLOCK_M], tl.float32)
    for start in range(0, length, BLOCK_N):
        weights = tl.exp(tl.dot(q, tl.trans(tl.load(K + start * DIM + k_at))) / DIM)
        total += tl.sum(weights, 1)
        acc = tl.dot(weights.to(q.dtype), tl.load(V + start * DIM + k_at), acc)
    tl.store(Out + q_at, (acc / total[:, None]).to(q.dtype))


def launch(dim: int, rows: int, keys: int, warps: int, stages: int) -> Any:
    q, k, v, out = torch.randn(4, LENGTH, dim, device="cuda", dtype=torch.float16)
    return attend[(LENGTH // rows,)](q, k, v, out, LENGTH, dim, rows, keys, num_warps=warps, num_stages=stages)


def really(configuration: tuple[int, ...]) -> list[Any]:
    try:
        kernel = launch(*configuration)
        torch.cuda.synchronize()
    except triton.OutOfResources as error:
        return ["overflows", error.required, error.limit]
    return ["fits", kernel.metadata.shared, kernel.n_regs, kernel.n_spills]


def predicted(part: int, arch: str, folder: Path) -> dict[tuple[int, ...], list[Any]]:
    command = [sys.executable, "-m", "fa_ci", "check", "--arch", arch, "--out", str(folder / str(part)), "--"]
    subprocess.run([*command, sys.executable, __file__, "launch", str(part)], stdout=subprocess.DEVNULL)
    found = {}
    for kernel in json.loads((folder / str(part) / "result.json").read_text())["kernels"]:
        key = tuple(int(kernel["settings"][name]) for name in ("DIM", "BLOCK_M", "BLOCK_N", "num_warps", "num_stages"))
        rest = ["registers", "spills"] if kernel["status"] == "fits" else ["limit_bytes"]
        found[key] = [kernel[name] for name in ("status", "shared_bytes", *rest)]
    return found


def measured(part: int, folder: Path) -> dict[tuple[int, ...], list[Any]]:
    variables = os.environ | {"TRITON_CACHE_DIR": str(folder / "cache")}
    printed = subprocess.check_output([sys.executable, __file__, "measure", str(part)], env=variables)
    return dict(zip(CONFIGURATIONS[part::PARTS], json.loads(printed), strict=True))


def main() -> int:
    arch = "sm_{}{}".format(*torch.cuda.get_device_capability())
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2 * PARTS) as pool:
        hidden = [pool.submit(predicted, part, arch, Path(folder)) for part in range(PARTS)]
        launched = [pool.submit(measured, part, Path(folder)) for part in range(PARTS)]
        ours, real = ({k: v for job in jobs for k, v in job.result().items()} for jobs in (hidden, launched))
    different = [each for each in CONFIGURATIONS if ours.get(each) != real[each]]
    for each in different:
        print(f"{each}: predicted {ours.get(each)}, measured {real[each]}")
    overflowing = sum(figures[0] == "overflows" for figures in real.values())
    spilling = sum(figures[0] == "fits" and figures[3] > 0 for figures in real.values())
    print(
        f"{torch.cuda.get_device_name()}, Triton {triton.__version__}: {len(real) - len(different)} of {len(real)} "
        f"configurations agree ({overflowing} overflow, {spilling} spill)"
    )
    return int(bool(different))


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(main())
    share = CONFIGURATIONS[int(sys.argv[2]) :: PARTS]
    if sys.argv[1] == "measure":
        print(json.dumps([really(each) for each in share]))
    else:
        for each in share:
            launch(*each)
