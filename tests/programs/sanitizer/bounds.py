"""Kernels that stay inside their tensors, each with a twin that does not. They also run under compute-sanitizer.

No test compares values, so only a sanitizer can tell the twins apart.
"""

import pytest
import torch
import triton
import triton.language as tl

twins = pytest.mark.parametrize("faulty", [False, True], ids=["sound", "faulty"])
RELEASE = tuple(map(int, triton.__version__.split(".")[:2]))
needs_block_pointers = pytest.mark.skipif(RELEASE >= (3, 9), reason="this Triton has no block pointers")
needs_descriptors = pytest.mark.skipif(RELEASE < (3, 4), reason="this Triton has no descriptors")


def rand(*shape, dtype=torch.float32):
    return torch.randn(shape, device="cuda").to(dtype)


def ints(*values):
    return torch.tensor(values, device="cuda", dtype=torch.int32)


@triton.jit
def tail_read(X, OUT, n, limit):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(OUT + i, tl.load(X + i, i < limit), i < n)


@twins
def test_tail_read(faulty):
    tail_read[(2,)](rand(99), rand(99), 99, 99 + faulty)


@triton.jit
def tail_write(OUT, limit):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(OUT + i, 1.0, i < limit)


@twins
def test_tail_write(faulty):
    tail_write[(2,)](rand(101, dtype=torch.float16), 101 + faulty)


@triton.jit
def whole_tile(X, OUT):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(OUT + i, tl.load(X + i))


@twins
def test_one_program_too_many(faulty):
    whole_tile[(2 + faulty,)](rand(256), rand(384))


@triton.jit
def before_start(ENDS, OUT, first):
    i = tl.arange(0, 8)
    tl.store(OUT + i, tl.where(i > 0, tl.load(ENDS + i - 1, i >= first), 0))


@twins
def test_before_start(faulty):
    before_start[(1,)](rand(8), rand(8), 0 if faulty else 2)


@triton.jit
def rows(X, OUT, stride):
    i = tl.arange(0, 16)
    tl.store(OUT + tl.program_id(0), tl.sum(tl.load(X + tl.program_id(0).to(tl.int64) * stride + i)))


@twins
def test_stride_of_another_tensor(faulty):
    rows[(5,)](rand(5, 16), rand(5), 20 if faulty else 16)


@triton.jit
def block_read(X, OUT, m, CHECKED: tl.constexpr):
    block = tl.make_block_ptr(X, (m, 16), (16, 1), (0, 0), (32, 16), (1, 0))
    values = tl.load(block, boundary_check=(0,), padding_option="zero") if CHECKED else tl.load(block)
    tl.store(OUT + tl.arange(0, 16), tl.sum(values, 0))


@twins
@needs_block_pointers
def test_block_pointer_read(faulty):
    block_read[(1,)](rand(20, 16), rand(16), 20, not faulty)


@triton.jit
def block_write(OUT, m):
    block = tl.make_block_ptr(OUT, (m, 16), (16, 1), (0, 0), (32, 16), (1, 0))
    tl.store(block, tl.zeros((32, 16), tl.float32), boundary_check=(0,))


@twins
@needs_block_pointers
def test_block_pointer_write(faulty):
    block_write[(1,)](rand(20, 16), 20 + faulty)


@triton.jit
def histogram(BINS, COUNTS):
    tl.atomic_add(COUNTS + tl.load(BINS + tl.arange(0, 4)), 1)


@twins
def test_atomic_add(faulty):
    histogram[(1,)](ints(0, 2, 2, 2 + faulty), ints(0, 0, 0))


@triton.jit
def claim(LOCKS, which):
    tl.atomic_cas(LOCKS + which, 0, 1)


@twins
def test_atomic_cas(faulty):
    claim[(1,)](ints(0, 0, 0), 2 + faulty)


@triton.jit
def pages(TABLE, CACHE, OUT):
    i = tl.arange(0, 16)
    page = tl.load(TABLE + tl.program_id(0))
    tl.store(OUT + tl.program_id(0) * 16 + i, tl.load(CACHE + page * 16 + i))


@twins
def test_page_of_minus_one(faulty):
    pages[(3,)](ints(3, 0, -1 if faulty else 1), rand(4, 16), rand(3, 16))


@triton.jit
def through_table(POINTERS, OUT, n):
    i = tl.arange(0, 16)
    tensor = tl.load(POINTERS + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(OUT + tl.program_id(0), tl.sum(tl.load(tensor + i, i < n, 0.0)))


@twins
def test_table_of_pointers(faulty):
    tensors = [rand(12), rand(10)]
    through_table[(2,)](torch.tensor([each.data_ptr() for each in tensors], device="cuda"), rand(2), 10 + faulty)


@triton.jit
def key_loop(Q, K, OUT, n):
    i = tl.arange(0, 16)
    tile = i[:, None] * 16 + i[None, :]
    q, total = tl.load(Q + tile), tl.zeros((16, 16), tl.float32)
    for start in range(0, n, 16):
        total += tl.dot(q, tl.load(K + start * 16 + tile))
    tl.store(OUT + tile, total)


@twins
def test_last_tile_of_a_loop(faulty):
    n = 40 if faulty else 48
    key_loop[(1,)](rand(16, 16, dtype=torch.float16), rand(n, 16, dtype=torch.float16), rand(16, 16), n)


@triton.jit
def sibling(X, OUT, distance):
    i = tl.arange(0, 16)
    tl.store(OUT + i, tl.load(X + distance + i))


@twins
def test_view_that_reaches_its_sibling(faulty):
    first, _ = rand(2, 16)
    sibling[(1,)](first, rand(16), 32 if faulty else 16)


@triton.jit
def as_words(BYTES, OUT, words):
    i = tl.arange(0, 4)
    tl.store(OUT + i, tl.load(BYTES.to(tl.pointer_type(tl.int32)) + i, i < words, 0))


@twins
def test_cast_to_a_wider_type(faulty):
    as_words[(1,)](torch.zeros(10, dtype=torch.int8, device="cuda"), ints(0, 0, 0, 0), 2 + faulty)


@triton.jit
def far_rows(X, stride, WIDE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) if WIDE else tl.program_id(0)
    tl.store(X + row * stride + tl.arange(0, 16), tl.zeros((16,), tl.int8))


@twins
def test_offset_that_wraps(faulty):
    far_rows[(3,)](torch.empty(3, 2**30, dtype=torch.int8, device="cuda"), 2**30, not faulty)


@triton.jit
def described(X, OUT, m):
    values = tl.make_tensor_descriptor(X, [m, 16], [16, 1], [32, 16]).load([0, 0])
    tl.store(OUT + tl.arange(0, 16), tl.sum(values, 0))


@twins
@needs_descriptors
def test_descriptor_of_a_larger_shape(faulty):
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    described[(1,)](rand(20, 16), rand(16), 32 if faulty else 20)
