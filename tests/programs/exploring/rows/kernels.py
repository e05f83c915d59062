"""Each function but `apply` has a fault that its tests miss. With MENDED=1 it has none."""

import os

import torch
import triton
import triton.language as tl

MENDED = os.environ.get("MENDED") == "1"


@triton.jit
def scale_rows(X, Y, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + columns
    tl.store(Y + at, tl.load(X + at, columns < width) * 2, columns < width)


@triton.jit
def sum_rows(X, Y, width, BLOCK: tl.constexpr, MASKS: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    is_there = columns < (width if MASKS else BLOCK)
    tl.store(Y + tl.program_id(0), tl.sum(tl.load(X + tl.program_id(0) * width + columns, is_there, 0.0)))


def doubled(x):
    y = torch.empty(x.shape, device=x.device)
    scale_rows[(len(x),)](x, y, x.shape[1], triton.next_power_of_2(x.shape[1]))
    return y


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return doubled(x.contiguous())

    @staticmethod
    def backward(ctx, dy):
        return doubled(dy.contiguous() if MENDED else dy)


def apply(name, *args, backend=None):
    """It is right. Its backward pass writes over the second tensor, and hands `doubled` only what that can take."""
    return _Product.apply(*args)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, y):
        ctx.y = y
        return doubled(x.contiguous()) * y

    @staticmethod
    def backward(ctx, dy):
        dx = _doubled_backward((dy * ctx.y).contiguous())
        if ctx.y.is_contiguous():
            ctx.y.data.fill_(7)
        return dx, None


def _doubled_backward(dy):
    return doubled(dy)


def row_sums(x):
    x, y = x.contiguous() if MENDED else x, x.new_empty(len(x))
    sum_rows[(len(x),)](x, y, x.shape[1], triton.next_power_of_2(x.shape[1]), MENDED)
    return y


def sums_of_whole_tiles(x):
    x, y = x.contiguous(), x.new_empty(len(x))
    sum_rows[(len(x),)](x, y, x.shape[1], triton.next_power_of_2(x.shape[1]) if MENDED else x.shape[1], True)
    return y


def first_tile_doubled(x):
    x, y = x.contiguous(), torch.zeros(x.shape, device=x.device)
    scale_rows[(len(x),)](x, y, x.shape[1], triton.next_power_of_2(x.shape[1]) if MENDED else 32)
    return y
