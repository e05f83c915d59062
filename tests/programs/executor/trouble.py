"""Kernels that crash or never end, between tests that pass."""

import ctypes
import mmap
import pathlib

import torch
import triton
import triton.language as tl

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@triton.jit
def count(LIMIT, OUT):
    total = 0
    while total != tl.load(LIMIT):
        total += 2
    tl.store(OUT, total)


def count_to(limit):
    limit, out = (torch.full([1], each, dtype=torch.int32, device=DEVICE) for each in (limit, 0))
    count[(1,)](limit, out)
    return out.item()


def test_before():
    assert count_to(4) == 4


def test_endless():
    count_to(4)
    pathlib.Path("looping").touch()
    count_to(5)


def test_crash():
    page = mmap.mmap(-1, mmap.PAGESIZE)
    out = torch.frombuffer(page, dtype=torch.int32)
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(out.data_ptr()), mmap.PAGESIZE, mmap.PROT_READ)
    count[(1,)](torch.full([1], 4, dtype=torch.int32), out)


def test_after():
    assert count_to(6) == 6
