"""Faults of Triton 3.6 for gfx942, and launches that only look like one. A test's name starts with its finding."""

import plain_kernels
import pytest
import torch
import triton
import triton.language as tl
from triton.runtime.errors import OutOfResources


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_miscompile_of_a_shallow_product():
    plain_kernels.product(tile=(32, 16, 16), num_warps=1, kpack=2)


def test_nothing_for_that_product_with_its_default_packing():
    plain_kernels.product(tile=(32, 16, 16), num_warps=1)


@triton.jit
def _ping_pong(A, B, C, SIDE: tl.constexpr):
    rows, columns, steps = tl.arange(0, 256)[:, None], tl.arange(0, 128)[None, :], tl.arange(0, 64)
    sums = tl.zeros([256, 128], tl.float32)
    for start in range(0, SIDE, 64):
        left = tl.load(A + rows * SIDE + (start + steps)[None, :])
        right = tl.load(B + (start + steps)[:, None] * 128 + columns)
        sums += tl.dot(left, right)
    tl.store(C + rows * 128 + columns, sums)


def test_shared_memory_race_of_the_ping_pong_schedule():
    a, b = (torch.randn(256, width, device="cuda").half() for width in (256, 128))
    _ping_pong[(1,)](a, b, torch.empty(256, 128, device="cuda"), 256, num_warps=8, num_stages=2)


def tuned(name, *configs):
    """Each gets a kernel of another name, so that their findings stay apart."""

    def kernel(A, B, C, DEPTH: tl.constexpr, STEP: tl.constexpr):
        lanes, steps = tl.arange(0, 128), tl.arange(0, STEP)
        sums = tl.zeros([128, 128], tl.float32)
        for start in range(0, DEPTH, STEP):
            left = tl.load(A + lanes[:, None] * DEPTH + start + steps[None, :])
            sums = tl.dot(left, tl.load(B + (start + steps)[:, None] * 128 + lanes[None, :]), sums)
        tl.store(C + lanes[:, None] * 128 + lanes[None, :], sums)

    kernel.__name__ = name
    a, b = torch.randn(2, 128 * 512, device="cuda").half()
    tuner = triton.autotune([triton.Config(each, num_warps=8) for each in configs], key=[])(triton.jit(kernel))
    tuner[(1,)](a, b, torch.empty(128, 128, device="cuda"), 512)


def test_miscompile_in_a_configuration_that_differs_only_in_an_option():
    tuned("packed", {"STEP": 16, "matrix_instr_nonkdim": 16}, {"STEP": 16, "matrix_instr_nonkdim": 16, "kpack": 2})


def test_nothing_if_one_configuration_fits():
    tuned("one_fits", {"STEP": 256}, {"STEP": 32})


def test_refused_launch_if_no_configuration_fits():
    tuned("none_fits", {"STEP": 256}, {"STEP": 256, "waves_per_eu": 2})


def test_nothing_if_the_program_goes_on_to_a_smaller_tile():
    try:
        plain_kernels.product(sizes=(128, 128, 512), tile=(128, 128, 256), num_warps=8)
    except OutOfResources:
        return
    pytest.fail("it was launched")


@triton.jit
def _remainders(X, Y):
    at = tl.arange(0, 256)
    tl.store(Y + at, tl.where(at % 4 != 0, tl.load(X + at) // (at % 4), 0))


def test_miscompile_for_which_a_division_by_zero_is_to_blame():
    _remainders[(1,)](
        torch.arange(256, dtype=torch.int32, device="cuda"), torch.empty(256, dtype=torch.int32, device="cuda")
    )


@triton.jit
def _take_tickets(Next, Tickets):
    at = tl.arange(0, 512)
    tl.store(Tickets + (at * 7) % 512, tl.atomic_add(Next + at * 0, 1))


def test_nothing_for_a_result_that_depends_on_the_order_of_threads():
    _take_tickets[(1,)](*(torch.zeros(size, dtype=torch.int32, device="cuda") for size in (1, 512)))


@triton.jit
def _centre_and_quantise(X, Rests, Steps):
    at = tl.program_id(0) * 2048 + tl.arange(0, 2048)
    x = tl.load(X + at)
    tl.store(Rests + tl.program_id(0), tl.sum(x - tl.sum(x, 0) / 2048, 0))
    tl.store(Steps + at, (tl.exp(x / tl.sum(x, 0) * 2048) * 100_000).to(tl.int32))


def test_nothing_for_sums_that_cancel_or_values_at_a_threshold():
    x = torch.rand(4, 2048, device="cuda")
    _centre_and_quantise[(4,)](x, torch.empty(4, device="cuda"), torch.empty_like(x, dtype=torch.int32))


@triton.jit
def _count_and_scale(Count, X):
    count = tl.load(Count)
    tl.store(Count, count + 1)
    at = tl.arange(0, 1024)
    tl.store(X + at, tl.load(X + at) * count)


def test_nothing_and_one_run_for_a_kernel_that_works_in_place():
    count, x = torch.full((1,), 3.0, device="cuda"), torch.ones(1024, device="cuda")
    _count_and_scale[(1,)](count, x)
    assert (count.item(), x.unique().tolist()) == (4, [3])


@triton.jit
def _read_past_the_end(X, Y, length):
    at = tl.arange(0, 256)
    tl.store(Y + at, tl.load(X + at), mask=at < length)


def test_out_of_bounds_and_no_miscompile_for_a_read_that_the_source_makes_too():
    _read_past_the_end[(1,)](torch.randn(100, device="cuda"), torch.empty(100, device="cuda"), 100)


@triton.jit
def _read_the_neighbour(X, Neighbour, Y, distance):
    at = tl.arange(0, 64)
    tl.store(Y + at, tl.load(X + tl.where(at == 0, 0, distance) + at) + tl.load(Neighbour + at))


def test_out_of_bounds_and_no_miscompile_for_a_read_that_lands_in_another_tensor():
    x, neighbour = sorted((torch.ones(64, device="cuda") for _ in range(2)), key=torch.Tensor.data_ptr)
    _read_the_neighbour[(1,)](x, neighbour, torch.empty_like(x), (neighbour.data_ptr() - x.data_ptr()) // 4)
