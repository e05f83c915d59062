"""Sound code that looks like a fault. None of it may give a finding."""

import torch
import triton
import triton.language as tl
from bounds import ints, rand
from faults import empty, partly_written, zeros


@triton.jit
def layer_norm_lock(X, TOTAL, LOCKS, FREED_BY_A_STORE: tl.constexpr):
    i = tl.arange(0, 16)
    part = tl.load(X + tl.program_id(0) * 16 + i)
    while tl.atomic_cas(LOCKS, 0, 1) == 1:
        pass
    if tl.load(LOCKS + 1) == 0:
        tl.atomic_xchg(LOCKS + 1, 1)
    else:
        part += tl.load(TOTAL + i)
    tl.store(TOTAL + i, part)
    tl.debug_barrier()
    if FREED_BY_A_STORE:
        tl.store(LOCKS, 0)
    else:
        tl.atomic_xchg(LOCKS, 0)


def test_a_lock():
    for freed_by_a_store in (False, True):
        x, total = rand(6, 16), empty(16)
        layer_norm_lock[(6,)](x, total, ints(0, 0), freed_by_a_store)
        torch.testing.assert_close(total, x.sum(0))


@triton.jit
def chained_scan(X, SUMS, FLAGS, VOLATILE: tl.constexpr):
    at = tl.program_id(0)
    total = tl.load(X + at)
    if at > 0:
        if VOLATILE:
            while tl.load(FLAGS + at - 1, volatile=True) == 0:
                pass
        else:
            while tl.atomic_add(FLAGS + at - 1, 0) == 0:
                pass
        total += tl.load(SUMS + at - 1) + 0 * tl.load(SUMS)
    tl.store(SUMS + at, total)
    tl.debug_barrier()
    tl.store(FLAGS + at, 1)


def test_flags_that_are_polled():
    for volatile in (False, True):
        x, sums = rand(5), empty(5)
        chained_scan[(5,)](x, sums, ints(0, 0, 0, 0, 0), volatile)
        torch.testing.assert_close(sums, x.cumsum(0))


@triton.jit
def compact(X, COUNT, OUT, LARGEST):
    x = tl.load(X + tl.program_id(0))
    tl.atomic_max(LARGEST, x)
    if x > 0:
        tl.store(OUT + tl.atomic_add(COUNT, 1), x)


def test_a_counter_that_hands_out_slots():
    x, count, out = rand(20), ints(0), empty(20)
    compact[(20,)](x, count, out, zeros(1))
    assert torch.equal(out[: count.item()].sort().values, x[x > 0].sort().values)


@triton.jit
def last_one_divides(X, TOTALS, COUNT, OUT):
    i = tl.arange(0, 64)
    tl.atomic_add(TOTALS + tl.program_id(0) % 2 * 64 + i, tl.load(X + tl.program_id(0) * 64 + i))
    is_last = tl.atomic_add(COUNT, 1) == 5
    both = tl.arange(0, 128)
    tl.store(OUT + both, tl.load(TOTALS + both, is_last) / 3, is_last)
    tl.store(TOTALS + both, 0.0, is_last)


def test_the_last_program_reads_and_clears_what_atomics_have_summed():
    x, out = rand(3, 128), empty(128)
    last_one_divides[(6,)](x, zeros(128), ints(0), out)
    torch.testing.assert_close(out, x.mean(0))


@triton.jit
def append_and_read(NEW, CACHE, OUT):
    i = tl.arange(0, 16)
    tl.store(CACHE + i, tl.load(NEW + i))
    tl.debug_barrier()
    tl.store(OUT + tl.program_id(0), tl.sum(tl.load(CACHE + i)))


def test_programs_that_store_the_same_value():
    append_and_read[(4,)](rand(16), empty(16), empty(4))


@triton.jit
def scatter_to_tables(POINTERS, BASE, DISTANCES):
    i = tl.arange(0, 2)
    tl.store(tl.load(POINTERS + i).to(tl.pointer_type(tl.float32)) + tl.program_id(0), 1.0)
    tl.store(BASE + tl.load(DISTANCES) + tl.program_id(0), 2.0)


def test_pointers_to_tensors_that_are_no_arguments():
    first, second, base, far = empty(4), empty(2, 4), rand(4), empty(4)
    pointers = torch.tensor([first.data_ptr(), second[1].data_ptr()], device="cuda")
    scatter_to_tables[(4,)](pointers, base, torch.tensor([(far.data_ptr() - base.data_ptr()) // 4], device="cuda"))
    assert torch.cat([first, second[1], far]).tolist() == [1] * 8 + [2] * 4


@triton.jit
def discard(X, TABLE, OUT, n):
    i = tl.arange(0, 16)
    x, index = tl.load(X + i), tl.load(TABLE + i)
    picked = tl.load(X + index, (i < n) & (index >= 0), 0.0)
    scores = tl.dot(tl.exp(x)[:, None] + tl.zeros((16, 16), tl.float32), tl.full((16, 16), 1, tl.float32))
    columns = tl.sum(tl.where(i[None, :] < n, tl.trans(scores), 0.0), 1)
    tl.store(OUT + i, tl.cumsum(x, 0) + picked + columns, i < n)


def test_unwritten_values_that_are_discarded():
    out = zeros(16)
    discard[(1,)](partly_written(9), partly_written(9, torch.int32), out, 9)
    assert out.isfinite().all()


@triton.jit
def square(X, OUT):
    i = tl.arange(0, 16)
    tl.store(OUT + i, tl.load(X + i) * tl.load(X + i))


def test_padding_that_is_cut_off_later():
    out = empty(16)
    square[(1,)](partly_written(9), out)
    torch.testing.assert_close(out.cpu()[:9], torch.ones(9))
    assert torch.where(torch.arange(16, device="cuda") < 9, out, 0).sum() == 9


@triton.jit
def rotate_and_normalize(X, STEP):
    row, i = X + tl.program_id(0) * 32, tl.arange(0, 16)
    first, second = tl.load(row + i), tl.load(row + 16 + i)
    tl.store(row + i, -second)
    tl.store(row + 16 + i, first)
    tl.debug_barrier()
    whole = tl.load(row + tl.arange(0, 32))
    tl.store(row + 31 - tl.arange(0, 32), whole / tl.sum(whole * whole))
    tl.store(STEP + tl.program_id(0), tl.load(STEP + tl.program_id(0)) + 1)


def test_updates_in_place():
    rotate_and_normalize[(3,)](rand(3, 32), ints(0, 0, 0))


@triton.jit
def of_head(X, HEAD_DIM: tl.constexpr, BLOCK: tl.constexpr):
    tl.store(X + tl.arange(0, BLOCK), 0.0, tl.arange(0, BLOCK) < HEAD_DIM)


def test_many_head_dims_and_tiles():
    for dim in range(24, 256, 8):
        of_head[(1,)](rand(dim), dim, triton.next_power_of_2(dim))
