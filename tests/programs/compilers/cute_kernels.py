"""Two overflows of CuTe DSL kernels, and then two launches that fit."""

import cutlass
import torch
from cutlass import cute
from cutlass.cute.runtime import from_dlpack


@cute.kernel
def reverse(x: cute.Tensor, floats: cutlass.Constexpr):
    shared = cutlass.utils.SmemAllocator().allocate_tensor(cutlass.Float32, cute.make_layout(floats))
    thread, _, _ = cute.arch.thread_idx()
    shared[thread] = x[thread]
    cute.arch.sync_threads()
    x[thread] = shared[31 - thread]


@cute.jit
def allocating(x: cute.Tensor, floats: cutlass.Constexpr):
    reverse(x, floats).launch(grid=(1, 1, 1), block=(32, 1, 1))


@cute.jit
def asking(x: cute.Tensor, size: cutlass.Constexpr):
    reverse(x, 32).launch(grid=(1, 1, 1), block=(32, 1, 1), smem=size)


x = from_dlpack(torch.ones(32, device="cuda"))
allocating(x, 100_000)
asking(x, 300_000)
allocating(x, 1024)
cute.compile(allocating, x, 2048)(x)
