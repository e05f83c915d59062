"""Writes the GFLOP/s of attention from compiled code to a file, for `make bench-emulation`."""

import statistics
import sys
import time
from pathlib import Path

import plain_kernels
import torch

from fa_ci.worker.launches.launch import Launch

HEADS, LENGTH, DIM = 2, 1024, 128
seconds, execute = [], Launch.execute_compiled


def timed(*args, **kwargs):
    start = time.perf_counter()
    done = execute(*args, **kwargs)
    seconds.append(time.perf_counter() - start)
    return done


q, k, v = torch.randn(3, HEADS, LENGTH, DIM, device="cuda").half()
out = plain_kernels.attend(q, k, v, (128, 64), is_causal=False)
torch.testing.assert_close(out, torch.nn.functional.scaled_dot_product_attention(q, k, v), atol=1e-3, rtol=0)
Launch.execute_compiled = timed
for _ in range(15):
    plain_kernels.attend(q, k, v, (128, 64), is_causal=False)
Path(sys.argv[1]).write_text(str(4 * HEADS * LENGTH**2 * DIM / statistics.median(seconds) / 1e9))
