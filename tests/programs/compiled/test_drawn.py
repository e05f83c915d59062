"""Ordinary kernels in seeded random configurations. COUNT says how many, and the seed is the target and the release."""

import os
import random

import plain_kernels
import pytest
import torch
import triton
from triton.runtime.errors import OutOfResources

ARCH = triton.runtime.driver.active.get_current_target().arch


def drawn(number):
    pick = random.Random(f"{ARCH} {triton.__version__} {number}").choice
    settings = {"num_warps": pick([1, 2, 4, 4, 8]), "num_stages": pick([1, 2, 2, 3])}
    if ARCH.startswith("gfx9"):
        settings |= {"matrix_instr_nonkdim": pick([0, 0, 16, 32]), "kpack": 1 if ARCH == "gfx950" else pick([1, 1, 2])}
    rows = min(pick([16, 32, 64, 128, 256]), 32 * settings["num_warps"])
    halves = [torch.float16, torch.bfloat16]
    kernel = pick([plain_kernels.attention] * 4 + [plain_kernels.product] * 4 + [plain_kernels.softmax])
    if kernel is plain_kernels.attention:
        settings |= {"length": pick([1, 13, 77, 192]), "dim": pick([16, 32, 64, 128]), "is_causal": pick([True, False])}
        settings |= {"tile": (rows, pick([16, 32, 64])), "dtype": pick(halves)}
    elif kernel is plain_kernels.product:
        settings |= {"sizes": (pick([50, 128]), pick([1, 77, 144]), pick([16, 100, 272]))}
        settings |= {
            "dtype": pick([*halves, *halves, torch.float32, torch.int8]),
            "is_b_by_columns": pick([True, False]),
        }
        settings |= {
            "tile": (rows, pick([16, 32, 64]), pick([32, 64] if settings["dtype"] == torch.int8 else [16, 32, 64]))
        }
    else:
        settings |= {"length": pick([1, 50, 1000, 4096]), "dtype": pick([*halves, torch.float32])}
    return kernel, settings


@pytest.mark.parametrize("number", range(int(os.environ.get("COUNT", "50"))))
def test_configuration(number):
    kernel, settings = drawn(number)
    torch.manual_seed(number)
    try:
        found, expected = kernel(**settings)
    except OutOfResources:
        pytest.skip("it does not fit")
    assert plain_kernels.relative_error(found, expected) < 2e-2, settings
