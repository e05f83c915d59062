"""One kernel for each fault, with a sound twin. A test's name starts with the kind of finding that it must give."""

import contextlib
import contextvars

import torch
import triton
import triton.language as tl
from bounds import ints, needs_descriptors, rand, twins


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="cuda")


def zeros(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype, device="cuda")


# Races


@triton.jit
def grouped_gradient(G, DK, group):
    i = tl.arange(0, 16)
    tl.store(DK + tl.program_id(0) // group * 16 + i, tl.load(G + tl.program_id(0) * 16 + i))


@twins
def test_race_of_two_stores(faulty):
    grouped_gradient[(4,)](rand(4, 16), zeros(4, 16), 2 if faulty else 1)


@triton.jit
def accumulate(X, TOTAL, ATOMIC: tl.constexpr):
    x = tl.load(X + tl.program_id(0))
    if ATOMIC:
        tl.atomic_add(TOTAL, x)
    else:
        tl.store(TOTAL + tl.program_id(0) * 0, x)


@twins
def test_race_for_a_total(faulty):
    accumulate[(4,)](rand(4), zeros(1), not faulty)


@triton.jit
def shift(X, OUT, distance):
    tl.store(OUT + tl.program_id(0), tl.load(X + tl.program_id(0) + distance))


@twins
def test_race_of_a_store_with_an_earlier_load(faulty):
    x = rand(9)
    shift[(8,)](x, x if faulty else rand(8), 1)


@triton.jit
def running_sum(X, SUMS, OUT):
    at = tl.program_id(0)
    tl.store(OUT + at + 1, tl.load(SUMS + at) + tl.load(X + at))


@twins
def test_race_of_a_load_with_an_earlier_store(faulty):
    sums = zeros(9)
    running_sum[(8,)](rand(8), sums, sums if faulty else zeros(9))


@triton.jit
def clear_and_add(TOTAL, CLEARS: tl.constexpr):
    if CLEARS and tl.program_id(0) == 0:
        tl.store(TOTAL, 0.0)
    tl.atomic_add(TOTAL, 1.0)


@twins
def test_race_of_an_atomic_with_the_clearing_of_its_total(faulty):
    clear_and_add[(4,)](rand(1), faulty)


@triton.jit
def between_atomics(X, DQ, DK, group):
    tl.atomic_add(DQ, 1.0)
    tl.store(DK + tl.program_id(0) // group, tl.load(X + tl.program_id(0)))
    tl.atomic_add(DQ, 1.0)


@twins
def test_race_between_atomics_that_wait_for_nothing(faulty):
    between_atomics[(4,)](rand(4), zeros(1), zeros(4), 2 if faulty else 1)


@triton.jit
def locked(X, TOTAL, LOCKS, locks):
    lock, i = LOCKS + tl.program_id(0) % locks, tl.arange(0, 16)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(TOTAL + i, tl.load(X + tl.program_id(0) * 16 + i))
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@twins
def test_race_under_two_different_locks(faulty):
    locked[(4,)](rand(4, 16), zeros(16), ints(0, 0), 2 if faulty else 1)


@triton.jit
def last_one_sums(X, PARTS, COUNT, OUT, LATE: tl.constexpr):
    if LATE:
        turn = tl.atomic_add(COUNT, 1)
    tl.store(PARTS + tl.program_id(0), 2 * tl.load(X + tl.program_id(0)))
    if not LATE:
        turn = tl.atomic_add(COUNT, 1)
    if turn == 7:
        tl.store(OUT, tl.sum(tl.load(PARTS + tl.arange(0, 8))))
        tl.store(COUNT, 0)


@twins
def test_race_with_a_counter_that_comes_too_early(faulty):
    last_one_sums[(8,)](rand(8), empty(8), ints(0), empty(1), faulty)


# Unwritten memory


@triton.jit
def fill(X, n):
    i = tl.arange(0, 16)
    tl.store(X + i, 1, i < n)


def partly_written(n, dtype=torch.float32):
    tensor = empty(16, dtype=dtype)
    fill[(1,)](tensor, n)
    return tensor


@triton.jit
def largest(X, OUT, used):
    i = tl.arange(0, 16)
    tl.store(OUT, tl.max(tl.where(i < used, tl.load(X + i).to(tl.float32), 0.0)))


@twins
def test_uninitialized_behind_a_maximum(faulty):
    out = empty(1)
    largest[(1,)](partly_written(9, torch.bfloat16), out, 9 + faulty)
    out.item()


@triton.jit
def weighted(P, V, OUT, n, MASKED: tl.constexpr):
    i = tl.arange(0, 16)
    tile = i[:, None] * 16 + i[None, :]
    v = tl.load(V + tile, (i[:, None] < n) | (not MASKED), 0.0)
    tl.store(OUT + tile, tl.dot(tl.where(i[None, :] < n, tl.load(P + tile), 0.0), v))


@twins
def test_uninitialized_times_zero(faulty):
    cache = empty(16, 16)
    cache[:9] = 1
    weighted[(1,)](rand(16, 16), cache, empty(16, 16), 9, not faulty)


@triton.jit
def double(X, OUT):
    i = tl.arange(0, 16)
    tl.store(OUT + i, 2 * tl.load(X + i))


@twins
def test_uninitialized_through_a_kernel_and_torch(faulty):
    first, second = empty(16), empty(16)
    double[(1,)](partly_written(9), first)
    double[(1,)](first, second)
    bool((second.half() + 1)[: 9 + faulty].sum() > 0)


@triton.jit
def add_into(TOTAL):
    tl.atomic_add(TOTAL + tl.arange(0, 16), 1.0)


@twins
def test_uninitialized_accumulator(faulty):
    total = empty(16) if faulty else zeros(16)
    add_into[(2,)](total)
    total.tolist()


@triton.jit
def look_up(TABLE, X, OUT, n):
    i = tl.arange(0, 16)
    tl.store(OUT + i, tl.load(X + tl.load(TABLE + i), i < n), i < n)


@twins
def test_uninitialized_index(faulty):
    look_up[(1,)](partly_written(9, torch.int32), rand(4), empty(16), 9 + faulty)


@triton.jit
def count_to(COUNTS, OUT, which):
    for i in range(tl.load(COUNTS + which)):
        tl.store(OUT + i, 1.0)


@twins
def test_uninitialized_bound_of_a_loop(faulty):
    count_to[(1,)](partly_written(9, torch.int64), zeros(4), 8 + faulty)


@triton.jit
def dequantize(X, OUT, n):
    i = tl.arange(0, 16)
    tl.store(OUT + i, tl.load(X + i, i < n, 0).to(tl.float32))


@twins
def test_uninitialized_bytes(faulty):
    dequantize[(1,)](partly_written(9, torch.int8), empty(16), 16 if faulty else 9)


@triton.jit
def write_some(OUT, n):
    i = tl.arange(0, 16)
    tl.store(OUT + i, 1.0, i < n)


@twins
def test_uninitialized_output(faulty):
    out = torch.empty_like(rand(16))
    write_some[(1,)](out, 16 - faulty)
    torch.allclose(out, out)


# Launches


@triton.jit
def nothing(X):
    pass


@twins
def test_refused_launch_of_a_tall_grid(faulty):
    with contextlib.suppress(RuntimeError):
        nothing[(1, 1, 65_535 + faulty)](rand(1))


@triton.jit
def make_descriptor(X):
    tl.make_tensor_descriptor(X, [16, 16], [16, 1], [16, 16]).store([0, 0], tl.zeros((16, 16), tl.float32))


@twins
@needs_descriptors
def test_refused_launch_with_no_allocator(faulty):
    def launch():
        if not faulty:
            triton.set_allocator(lambda size, alignment, stream: empty(size, dtype=torch.int8))
        with contextlib.suppress(RuntimeError):
            make_descriptor[(1,)](rand(16, 16))

    contextvars.Context().run(launch)


# Warnings


@triton.jit
def row_times_stride(X, stride, WIDE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) if WIDE else tl.program_id(0)
    tl.store(X + (row * stride).to(tl.int64) + tl.arange(0, 16), 0.0)


@twins
def test_int32_offset_that_is_widened_too_late(faulty):
    row_times_stride[(2,)](rand(2, 16), 16, not faulty)


@triton.jit
def page_times_stride(TABLE, CACHE, page_stride, row_stride, WIDE: tl.constexpr):
    page, i = tl.load(TABLE), tl.arange(0, 4)
    if WIDE:
        page = page.to(tl.int64)
    tl.store(CACHE + (page * page_stride + i[:, None] * row_stride + i[None, :]), 0.0)


@twins
def test_int32_offset_of_a_page(faulty):
    page_times_stride[(1,)](ints(1), rand(2, 4, 4), 16, 4, not faulty)


@triton.jit
def head_of_a_token(CACHE, token_stride, head_stride, WIDE: tl.constexpr):
    token, head = tl.program_id(0), tl.program_id(1)
    if WIDE:
        token = token.to(tl.int64)
    tl.store(CACHE + (token * token_stride + head * head_stride + tl.arange(0, 16)), 0.0)


@twins
def test_int32_offset_of_a_token_but_not_of_its_head(faulty):
    head_of_a_token[(3, 2)](rand(3, 2, 16), 32, 16, True)
    head_of_a_token[(3, 1)](rand(3, 1, 16), 16, 16, not faulty)  # with one head, the two strides are equal


@triton.jit
def first_rows(X, length, stride, SCALED_LATER: tl.constexpr):
    first = (tl.program_id(0) * length).to(tl.int64) * 16 if SCALED_LATER else tl.program_id(0) * stride
    tl.store(X + first + tl.arange(0, 16), 0.0)


@twins
def test_int32_offset_of_a_stride_but_not_of_a_length_that_equals_one(faulty):
    first_rows[(2,)](rand(2, 16, 16), 16, 256, not faulty)


@triton.jit
def reverse(X, WAITS: tl.constexpr):
    i = tl.arange(0, 256)
    values = tl.load(X + i)
    if WAITS:
        tl.debug_barrier()
    tl.store(X + 255 - i, values)


@twins
def test_missing_barrier(faulty):
    reverse[(1,)](rand(256), not faulty)


@triton.jit
def of_length(X, LENGTH: tl.constexpr):
    tl.store(X + tl.arange(0, 32), 0.0, tl.arange(0, 32) < LENGTH)


@twins
def test_recompiles(faulty):
    for length in range(17, 29):
        of_length[(1,)](rand(length), length if faulty else 16)
