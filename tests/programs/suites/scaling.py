import torch
import triton
import triton.language as tl


@triton.jit
def at_its_place():
    return tl.program_id(0) * 16 + tl.arange(0, 16)


@triton.jit
def double(X, Y, NEGATES: tl.constexpr = False):
    values = tl.load(X + at_its_place()) * 2
    if NEGATES:
        values = values * -1
    tl.store(Y + at_its_place(), values)


@triton.jit
def triple(X, Y):
    tl.store(Y + at_its_place(), tl.load(X + at_its_place()) * 3)


@triton.jit
def unused(X):
    tl.store(X, 5.0)


@triton.jit
def spin(X, rounds):
    while tl.load(X) < rounds:
        tl.store(X, tl.load(X) * 1)


@triton.jit
def grind(X, rounds):
    total = tl.zeros([1024], tl.float32)
    for _ in range(rounds):
        total = tl.sqrt(total + 1)
    tl.store(X + tl.program_id(0), tl.sum(total))


def call(kernel):
    x = torch.arange(64.0, device="cuda")
    y = torch.empty_like(x)
    kernel[(4,)](x, y)
    return y[1].item()
