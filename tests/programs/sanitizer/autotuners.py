"""Autotuners whose configurations disagree, with sound twins, and sound ones that differ in harmless ways."""

import torch
import triton
import triton.language as tl
from bounds import rand, twins
from faults import empty, zeros

TILES = [triton.Config({"BLOCK": block}, num_warps=warps) for block in (16, 32, 64) for warps in (2, 4)]


@triton.autotune(TILES, key=["limit"])
@triton.jit
def capped_tile(X, OUT, limit, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    at = tl.program_id(0) * BLOCK + i
    tl.store(OUT + at, tl.load(X + at), i < limit)


@twins
def test_autotune_mismatch_of_the_largest_tile(faulty):
    x, out = rand(128), empty(128)
    capped_tile[lambda meta: (128 // meta["BLOCK"],)](x, out, 32 if faulty else 64)
    assert torch.equal(out, x)


@triton.jit
def scale_in_place(X, BLOCK: tl.constexpr):
    at = X + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(at, 2 * tl.load(at))


@twins
def test_autotune_in_place(faulty):
    x = rand(128)
    expected = 2 * x
    tuned = triton.autotune(TILES, key=[], restore_value=None if faulty else ["X"])(scale_in_place)
    tuned[lambda meta: (128 // meta["BLOCK"],)](x)
    assert torch.equal(x, expected)


@triton.jit
def sum_into(X, TOTAL, BLOCK: tl.constexpr):
    tl.atomic_add(TOTAL, tl.sum(tl.load(X + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))))


@twins
def test_autotune_in_place_of_an_atomic_total(faulty):
    tuned = triton.autotune(TILES, key=[], reset_to_zero=None if faulty else ["TOTAL"])(sum_into)
    tuned[lambda meta: (128 // meta["BLOCK"],)](rand(128).abs(), zeros(1))


@triton.autotune(TILES, key=["FAULTY"])
@triton.jit
def small_beside_large(X, OUT, FAULTY: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    factor = 1.01 if FAULTY and BLOCK == 32 else 1.0
    tl.store(OUT + at, tl.load(X + at) * tl.where(at < 512, factor, 1000.0))


@twins
def test_autotune_mismatch_of_one_per_cent_in_small_values(faulty):
    small_beside_large[lambda meta: (1024 // meta["BLOCK"],)](rand(1024), empty(1024), faulty)


@triton.autotune(TILES, key=["FAULTY"])
@triton.jit
def skips_a_tile(X, OUT, FAULTY: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(OUT + at, tl.load(X + at), (at < 64) | (not FAULTY) | (BLOCK < 64))


@twins
def test_autotune_mismatch_of_unwritten_output_that_would_sum_to_nothing(faulty):
    x = torch.tensor([1.0, -1.0] * 64, device="cuda")
    skips_a_tile[lambda meta: (128 // meta["BLOCK"],)](x, empty(128), faulty)


@triton.autotune([triton.Config({"STEP": step}) for step in range(1, 10)], key=["FAULTY"])
@triton.jit
def wrong_for_one_of_many(OUT, FAULTY: tl.constexpr, STEP: tl.constexpr):
    tl.store(OUT, 2.0 if FAULTY and STEP == 6 else 1.0)


@twins
def test_autotune_mismatch_of_one_configuration_among_many(faulty):
    wrong_for_one_of_many[(1,)](empty(1), faulty)


@triton.autotune(TILES, key=[], reset_to_zero=["PARTS"])
@triton.jit
def partial_sums(X, PARTS, BLOCK: tl.constexpr):
    tl.store(PARTS + tl.program_id(0), tl.sum(tl.load(X + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))))


def test_partial_sums_whose_number_is_tuned():
    x, parts = rand(128), zeros(8)
    partial_sums[lambda meta: (128 // meta["BLOCK"],)](x, parts)
    torch.testing.assert_close(parts.sum(), x.sum())


@triton.autotune(TILES, key=[])
@triton.jit
def rounds_by_tile(X, OUT, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK != 32)
    total = tl.zeros((BLOCK,), tl.float16)
    for start in range(0, 256, BLOCK):
        total += tl.load(X + start + tl.arange(0, BLOCK))
    tl.store(OUT, tl.sum(total))


def test_configurations_that_round_differently_or_are_refused():
    rounds_by_tile[(1,)](rand(256, dtype=torch.float16).abs(), empty(1))


@triton.autotune(TILES, key=[])
@triton.jit
def online_softmax(S, V, OUT, BLOCK: tl.constexpr):
    rows, largest = tl.arange(0, 16), tl.full((16,), float("-inf"), tl.float32)
    total, weighted = tl.zeros((16,), tl.float32), tl.zeros((16, 16), tl.float32)
    for start in range(0, 256, BLOCK):
        keys = start + tl.arange(0, BLOCK)
        scores = tl.load(S + rows[:, None] * 256 + keys[None, :])
        before, largest = largest, tl.maximum(largest, tl.max(scores, 1))
        weights, decay = tl.exp(scores - largest[:, None]), tl.exp(before - largest)
        values = tl.load(V + keys[:, None] * 16 + rows[None, :])
        total = total * decay + tl.sum(weights, 1)
        weighted = weighted * decay[:, None] + tl.dot(weights.to(tl.bfloat16), values)
    tl.store(OUT + rows[:, None] * 16 + rows[None, :], weighted / total[:, None])


def test_attention_whose_tiles_round_its_weights_differently():
    for dtype in (torch.bfloat16, torch.float32):
        online_softmax[(1,)](3 * rand(16, 256), rand(256, 16, dtype=torch.bfloat16), empty(16, 16, dtype=dtype))
