"""CuTe DSL, as it is published."""

import json

import pytest

from tests.support.check import rows

OVERSIZED = """
import torch
from flash_attn.cute.interface import _flash_attn_fwd, flash_attn_func
q = torch.randn(1, 256, 2, 256, device="cuda", dtype=torch.bfloat16)
_flash_attn_fwd(q, q, q, tile_mn=(128, 256))
flash_attn_func(q, q, q)
"""


@pytest.mark.slow
def test_an_overflow_hides_no_later_launch_and_values_are_unsupported(project):
    test = "def test_it():\n    import cute_kernels\n"
    project.add("compilers/cute_kernels.py").write({"test_a.py": test})
    project.configure(requires=["nvidia-cutlass-dsl==4.9.0"], compile="python cute_kernels.py")
    done = project.run("--arch sm_90", "cuda13.0")
    assert done.code == 1
    assert rows(done, "name", "compiler", "shared_bytes", "status") == [
        ("allocating", "cute", 400_000, "overflows"),
        ("asking", "cute", 300_000, "overflows"),
        ("allocating", "cute", 4096, "fits"),
        ("allocating", "cute", 8192, "fits"),
    ]
    assert done.result["kernels"][-1]["registers"] > 0
    assert done.result["tests"][0]["needs_gpu"].startswith("a CuTe DSL kernel at cute_kernels.py:")


@pytest.mark.slow
def test_flash_attn_4_compiles_for_hopper_and_blackwell(project):
    done = project.run("--package flash-attn-4 --arch sm_90 --arch sm_100 --stage compile", "cuda13.0")
    assert done.code == 0, done.output
    assert {
        ("FlashAttentionForwardSm90", 164_864, 168),
        ("FlashAttentionBackwardSm90", 198_656, 168),
        ("FlashAttentionForwardSm100", 232_448, 128),
        ("FlashAttentionBackwardSm100", 231_424, 128),
    } <= set(rows(done, "name", "shared_bytes", "registers"))


@pytest.mark.slow
def test_an_oversized_tile_of_flash_attn_4_overflows(project):
    config = {"version": 1, "packages": {"big": {"extends": "flash-attn-4", "compile": f"python -c '{OVERSIZED}'"}}}
    project.write({"fa-ci.yaml": json.dumps(config)})
    done = project.run("--package big --arch sm_90 --stage compile", "cuda13.0")
    assert done.code == 1
    assert rows(done, "status") == [("overflows",), ("fits",)]
