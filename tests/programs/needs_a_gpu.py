"""Sound tests that emulation cannot run."""

import contextlib
import subprocess
import sys

import small_kernels
import torch
import triton
import triton.language as tl


@triton.jit
def _assembly(pointer):
    tl.inline_asm_elementwise("shfl.sync.bfly.b32 $0, $1, 1, 31, -1;", "=r,r", [tl.load(pointer)], tl.float32, True, 1)


def test_inline_assembly():
    _assembly[(1,)](torch.ones(1, device="cuda"))


def test_a_gap_that_the_package_catches():
    with contextlib.suppress(Exception):
        _assembly[(1,)](torch.ones(1, device="cuda"))


def test_a_gap_in_a_child():
    subprocess.run([sys.executable, "-c", "import torch; torch.cuda.CUDAGraph()"], check=True)


def test_a_cuda_graph():
    torch.cuda.CUDAGraph()


def test_gluon():
    from triton.experimental import gluon

    @gluon.jit
    def nothing():
        pass

    nothing[(1,)]()


def test_an_extension_that_is_built_at_run_time():
    from torch.utils.cpp_extension import load_inline

    load_inline("mine", "", cuda_sources="__global__ void nothing() {}")


def test_a_compiled_kernels_registers():
    x = torch.ones(16, device="cuda")
    assert small_kernels._double[(1,)](x, x, 16).n_regs < 255


@triton.jit
def _wait_for_the_last(flag):
    if tl.program_id(0) == 1:
        tl.atomic_xchg(flag, 1)
    while tl.atomic_add(flag, 0) == 0:
        pass


def test_programs_that_wait_for_each_other():
    _wait_for_the_last[(2,)](torch.zeros(1, dtype=torch.int32, device="cuda"))
