"""No key or token is dropped without a sign. The host raises where it knows, and else the rows are NaN."""

import pytest
import torch

from fa_kernels import flash_attn_varlen_func, flash_attn_with_kvcache


def random(device, *shape):
    return torch.randn(*shape, 2, 64, device=device).half()


def integers(device, *values):
    return torch.tensor(values, dtype=torch.int32, device=device)


def assert_only_the_second_is_nan(tensor, first_rows):
    assert tensor[:first_rows].isfinite().all()
    assert tensor[first_rows:].isnan().all()


def test_the_host_refuses_what_its_own_numbers_show(device):
    q, pages, table = random(device, 1), random(device, 2, 16), integers(device, [0, 1])
    with pytest.raises(ValueError, match="block_table holds 32"):
        flash_attn_varlen_func(
            q, pages, pages, integers(device, 0, 1), integers(device, 0, 33), 1, 33, block_table=table
        )
    with pytest.raises(ValueError, match="exceed the cache"):
        flash_attn_with_kvcache(q[None], pages, pages, q[None], q[None], cache_seqlens=32, block_table=table)
    angles = torch.ones(8, 32, device=device)
    with pytest.raises(ValueError, match="8 positions"):
        flash_attn_with_kvcache(q[None], pages, pages, q[None], q[None], angles, angles, 8, block_table=table)


@pytest.mark.parametrize(("capacity", "splits"), [(16, 1), (1024, 4)])
def test_a_full_cache_gives_nan_and_is_not_written(device, capacity, splits):
    assert capacity > 3  # so that the first sequence has room
    q, caches = random(device, 2, 1), random(device, 2, 3, capacity)
    before, filled = caches.clone(), integers(device, 3, capacity)
    out, lse = flash_attn_with_kvcache(
        q, *caches[:, :2], q, q, cache_seqlens=filled, num_splits=splits, return_softmax_lse=True
    )
    assert_only_the_second_is_nan(out, 1)
    assert_only_the_second_is_nan(lse, 1)
    assert torch.equal(caches[:, 1:], before[:, 1:])


@pytest.mark.parametrize("queries", [1, 80])
def test_a_table_that_is_too_short_gives_nan(device, queries):
    q, pages = random(device, 2, queries), random(device, 12, 16)
    table = torch.arange(12, dtype=torch.int32, device=device).view(2, 6)
    out = flash_attn_with_kvcache(q, pages, pages, cache_seqlens=integers(device, 96, 97), block_table=table)
    assert_only_the_second_is_nan(out, 1)
    offsets = integers(device, 0, queries, 2 * queries), integers(device, 0, 96, 193)
    out = flash_attn_varlen_func(q.flatten(0, 1), pages, pages, *offsets, queries, 96, block_table=table)
    assert_only_the_second_is_nan(out, queries)


def test_a_token_past_the_rotary_table_gives_nan(device):
    q, caches, angles = random(device, 2, 1), random(device, 2, 2, 16), torch.ones(8, 32, device=device)
    assert_only_the_second_is_nan(flash_attn_with_kvcache(q, *caches, q, q, angles, angles, integers(device, 7, 8)), 1)


@pytest.mark.parametrize(("longest_q", "longest_k"), [(8, 300), (300, 8)])
def test_a_sequence_that_is_longer_than_it_was_said_to_be_gives_nan(device, longest_q, longest_k):
    assert sorted([longest_q, longest_k]) == [8, 300]  # the lengths of the two sequences
    q, k, v = (random(device, 308).requires_grad_() for _ in range(3))
    offsets = integers(device, 0, 8, 308)
    out = flash_attn_varlen_func(q, k, v, offsets, offsets, longest_q, longest_k)
    assert out[8:].isnan().all() if longest_q == 8 else out.isfinite().all()
    for gradient in torch.autograd.grad(out, (q, k, v), torch.ones_like(out)):
        assert_only_the_second_is_nan(gradient, 8)
