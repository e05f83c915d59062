"""How much faster a cold compile of 60 autotune configurations for one target is on two cores than on one.

    python scripts/trial_compile_speed.py

It times the whole `fa-ci check`, start-up included, and exits with 1 below 1.6. It needs torch and Triton.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAM = """
import os, sys
os.environ["TRITON_CACHE_DIR"] = sys.argv[1]
import triton
from small_kernels import attend, attention
configs = [
    triton.Config({"BLOCK_M": rows, "BLOCK_N": columns}, num_warps=warps, num_stages=stages)
    for rows in (64, 128) for columns in (32, 64, 128) for warps in (4, 8) for stages in (1, 2, 3, 4, 5)
]
attend(triton.autotune(configs, key=[])(attention))
"""


def seconds_on(cores: list[int]) -> float:
    os.sched_setaffinity(0, cores)
    with tempfile.TemporaryDirectory() as empty_cache:
        command = [sys.executable, "-m", "fa_ci", "check", "--arch", "h100", "--", "python", "-c", PROGRAM, empty_cache]
        start = time.monotonic()
        subprocess.run(command, cwd=Path(__file__).parents[1] / "tests/programs", check=True, stdout=subprocess.DEVNULL)
        return time.monotonic() - start


if __name__ == "__main__":
    first, second, *_ = sorted(os.sched_getaffinity(0))
    one, two = seconds_on([first]), seconds_on([first, second])
    print(f"1 core: {one:.1f} s. 2 cores: {two:.1f} s. That is {one / two:.2f} times as fast.")
    sys.exit(int(one / two < 1.6))
