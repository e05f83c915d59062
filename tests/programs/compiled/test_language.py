"""Triton's language, a feature at a time, against torch. It is meant for `--execute compiled`."""

import pytest
import torch
import triton
import triton.language as tl
from plain_kernels import attention, product, relative_error, softmax
from triton.language.extra import libdevice

RELEASE = tuple(map(int, triton.__version__.split(".")[:2]))
ARCH = triton.runtime.driver.active.get_current_target().arch
FP8 = {
    "gfx942": [torch.float8_e4m3fnuz, torch.float8_e5m2fnuz],
    "gfx950": [torch.float8_e4m3fn, torch.float8_e5m2] if RELEASE >= (3, 4) else [torch.float8_e5m2],
    "gfx1201": [torch.float8_e4m3fn, torch.float8_e5m2] if RELEASE >= (3, 4) else [torch.float8_e5m2],
}.get(ARCH, [torch.float8_e5m2])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_softmax():
    assert relative_error(*softmax()) < 1e-6


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float16, 1e-3), (torch.bfloat16, 1e-2)])
def test_attention(dtype, bound):
    assert relative_error(*attention(dtype=dtype)) < bound


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.int8, *FP8], ids=str)
@pytest.mark.parametrize("tile", [(64, 64, 64), (16, 16, 128)], ids=str)
def test_product(dtype, tile):
    is_tf32 = dtype == torch.float32 and ARCH == "gfx942"
    assert relative_error(*product(tile=tile, dtype=dtype, num_stages=1)) < (2e-3 if is_tf32 else 1e-6)


def test_product_with_sums_in_fp16():
    assert relative_error(*product(sums=torch.float16)) < 3e-3


@triton.jit
def _copy(X, Y, ROUNDING: tl.constexpr):
    at = tl.arange(0, 1024)
    tl.store(Y + at, tl.load(X + at).to(Y.dtype.element_ty, fp_downcast_rounding=ROUNDING))


@pytest.mark.parametrize("narrow", FP8, ids=str)
@pytest.mark.parametrize("wide", [torch.float32, torch.float16], ids=str)
def test_fp8_there_and_back(narrow, wide):
    values = ((torch.rand(1024, device="cuda") + 0.5) * 8 * torch.randn(1024, device="cuda").sign()).half().to(wide)
    small, back = torch.empty_like(values, dtype=narrow), torch.empty_like(values)
    _copy[(1,)](values, small, "rtne")
    _copy[(1,)](small, back, None)
    assert back.equal(small.to(wide))
    assert (back != values.to(narrow).to(wide)).sum() < 8  # some releases round a tie away from zero


def test_rounding_towards_zero():
    values, cut = torch.randn(1024, device="cuda") + 9, torch.empty(1024, dtype=torch.float16, device="cuda")
    _copy[(1,)](values, cut, "rtz")
    assert cut.float().equal((values.view(torch.int32) & ~0x1FFF).view(torch.float32))


@triton.jit
def _rows(X, Y, divisor, WHAT: tl.constexpr):
    at = tl.program_id(1) * 256 + tl.arange(0, 256)
    x = tl.load(X + at)
    if WHAT == "scan":
        x = tl.cumsum(x, 0)
    elif WHAT == "functions":
        x = libdevice.tanh(x) + tl.sin(x) + tl.erf(x) + tl.log(x * x + 1) + tl.rsqrt(x * x + 1) + tl.sigmoid(x)
    elif WHAT == "grid":
        x = x + tl.num_programs(1) * 10 + tl.argmax(x, 0)
    elif WHAT == "fp64":
        wide = x.to(tl.float64)
        x = tl.exp(wide) / tl.sum(tl.sqrt(wide * wide + 1), 0)
    elif WHAT == "bf16":
        narrow = x.to(tl.bfloat16)
        x = tl.where(narrow < 0, tl.abs(narrow), tl.max(narrow, 0).to(tl.bfloat16))
    elif WHAT == "division":
        whole = (x * 100).to(tl.int32)
        x = whole // (at % 4 - 4) + whole % divisor
    elif WHAT == "histogram":
        x = tl.histogram((tl.abs(x) * 20).to(tl.int32), 256)
    tl.store(Y + at, x)


def _divided(x):
    whole, divisors = (x * 100).int(), torch.arange(x.numel(), device="cuda").view_as(x) % 4
    return whole.div(divisors - 4, rounding_mode="trunc") + whole.fmod(7)


EXPECTED = {
    "scan": lambda x: x.cumsum(1),
    "functions": lambda x: x.tanh() + x.sin() + x.erf() + (x * x + 1).log() + (x * x + 1).rsqrt() + x.sigmoid(),
    "grid": lambda x: x + 30 + x.argmax(1, keepdim=True),
    "fp64": lambda x: x.exp() / (x * x + 1).sqrt().sum(1, keepdim=True),
    "bf16": lambda x: torch.where(x < 0, x.abs(), x.amax(1, keepdim=True)).bfloat16(),
    "division": _divided,
    "histogram": lambda x: torch.stack([(row.abs() * 20).int().bincount(minlength=256) for row in x]),
}


@pytest.mark.parametrize("what", EXPECTED)
def test_rows(what):
    given, found = torch.randn(3, 256, device="cuda"), torch.empty(3, 256, device="cuda")
    _rows[1, 3](given, found, 7, what)
    torch.testing.assert_close(found, EXPECTED[what](given).float(), atol=1e-4, rtol=1e-5)


@triton.jit
def _gather(X, Sums, Halves, Largest, Bins, Lock, Count):
    at = tl.arange(0, 128)
    x = tl.load(X + tl.program_id(0) * 128 + at)
    tl.atomic_add(Sums + at % 8, x, mask=at < 100)
    tl.atomic_add(Halves + at, x.to(tl.float16))
    tl.atomic_max(Largest + at, x)
    tl.atomic_add(Bins + (x > 0).to(tl.int32), 1)
    while tl.atomic_cas(Lock, 0, 1) == 1:
        pass
    tl.store(Count, tl.load(Count) + 1)
    tl.atomic_xchg(Lock, 0)


def test_atomics():
    x = torch.randn(3, 128, device="cuda")
    sums, largest = torch.zeros(8, device="cuda"), torch.full((128,), -9.0, device="cuda")
    halves = torch.zeros(128, dtype=torch.float16, device="cuda")
    bins, lock, count = (torch.zeros(2, dtype=torch.int32, device="cuda") for _ in range(3))
    _gather[(3,)](x, sums, halves, largest, bins, lock, count)
    torch.testing.assert_close(sums, torch.stack([x[:, each:100:8].sum() for each in range(8)]), atol=1e-4, rtol=0)
    torch.testing.assert_close(halves.float(), x.sum(0), atol=1e-2, rtol=0)
    assert largest.equal(x.amax(0))
    assert (bins.tolist(), count[0].item()) == ([int((x <= 0).sum()), int((x > 0).sum())], 3)


@triton.jit(noinline=True)
def _store_twice(Y, value):
    tl.store(Y, value * 2)


@triton.jit
def _through_a_table(Table, Y, scale):
    row = tl.load(Table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    _store_twice(Y + tl.program_id(0), tl.sum(tl.load(row + tl.arange(0, 64)), 0) * scale)


def test_a_table_of_pointers_and_a_call():
    rows, found = [torch.randn(64, device="cuda") for _ in range(2)], torch.empty(2, device="cuda")
    _through_a_table[(2,)](torch.tensor([each.data_ptr() for each in rows], device="cuda"), found, 0.25)
    torch.testing.assert_close(found, torch.stack(rows).sum(1) / 2)


@triton.jit
def _through_a_descriptor(source, Y):
    tl.store(Y + tl.arange(0, 16)[:, None] * 32 + tl.arange(0, 32)[None, :], source.load([8, 0]))


@pytest.mark.skipif(RELEASE < (3, 5), reason="has no descriptors for AMD")
def test_a_descriptor():
    from triton.tools.tensor_descriptor import TensorDescriptor

    given, found = torch.randn(20, 32, device="cuda"), torch.empty(16, 32, device="cuda")
    _through_a_descriptor[(1,)](TensorDescriptor.from_tensor(given, [16, 32]), found)
    assert found.equal(torch.nn.functional.pad(given[8:], (0, 0, 0, 4)))
