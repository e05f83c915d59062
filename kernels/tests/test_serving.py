"""A server's calls against plain attention. On a real GPU the lengths are large enough to fill it."""

import itertools
import random

import pytest
import torch

from fa_kernels import flash_attn_varlen_func, flash_attn_with_kvcache, fp8
from fa_kernels.device import EMULATED

LONGEST = 400 if EMULATED else 3000
FORMATS = pytest.mark.parametrize("dtype", fp8.FORMATS, ids=str)


def exact(q, k, v, left=None, sinks=None):
    """One sequence under a causal mask: the output and the log-sum-exp."""
    q, (k, v) = q.float(), (each.float().repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    behind = torch.arange(len(k) - len(q), len(k), device=q.device)[:, None] - torch.arange(len(k), device=q.device)
    seen = (behind >= 0) & (behind <= (len(k) if left is None else left))
    scores = (torch.einsum("qhd,khd->hqk", q, k) * q.shape[-1] ** -0.5).masked_fill(~seen, -torch.inf)
    lse = scores.logsumexp(-1) if sinks is None else torch.logaddexp(scores.logsumexp(-1), sinks[:, None])
    weights = (scores - lse[..., None]).exp().nan_to_num()
    return torch.einsum("hqk,khd->qhd", weights, v), lse.masked_fill(lse == -torch.inf, torch.inf)


def assert_near(out, lse, expected):
    assert ((out.float() - expected[0]).norm(dim=-1) <= 0.01 * expected[0].norm(dim=-1) + 1e-4).all()
    torch.testing.assert_close(lse, expected[1], atol=2e-3, rtol=1e-4)


class Pages:
    """Sequences in pages that are out of order. All else is NaN, and so are the pages before each of `freed`."""

    def __init__(self, device, lengths, page, heads, *dims, freed=None):
        counts = [-(-length // page) for length in lengths]
        own = torch.randperm(sum(counts) + 1, device=device)[1:].split(counts)
        self.table = torch.full((len(lengths), max(counts) + 1), -1, dtype=torch.int32, device=device)
        self.lengths = torch.tensor(lengths, dtype=torch.int32, device=device)
        self.sequences = [[torch.randn(n, heads, dim, device=device).bfloat16() for dim in dims] for n in lengths]
        shape = (sum(counts) + 1, page, heads)
        self.caches = [torch.full((*shape, dim), torch.nan, dtype=torch.bfloat16, device=device) for dim in dims]
        for at, (pages, tensors) in enumerate(zip(own, self.sequences, strict=True)):
            self.table[at, : len(pages)] = pages
            rows = torch.arange(max(freed[at], 0) // page * page if freed else 0, lengths[at], device=device)
            for cache, tensor in zip(self.caches, tensors, strict=True):
                cache[pages[rows // page], rows % page] = tensor[rows]

    def decode(self, q, *caches, **options):
        options |= {"cache_seqlens": self.lengths, "block_table": self.table, "return_softmax_lse": True}
        return flash_attn_with_kvcache(q, *(caches or self.caches), causal=True, **options)


def uneven(rng, batch):
    return [rng.choice([0, 1, 64, rng.randint(2, LONGEST), rng.randint(2, LONGEST)]) for _ in range(batch)]


@pytest.mark.parametrize("seed", range(8))
def test_decoding_shares_out_uneven_lengths(device, seed):
    rng = random.Random(seed)
    lengths, queries = [LONGEST, *uneven(rng, rng.choice([0, 2, 9]))], rng.choice([1, 1, 2, 5, 8])
    left, page = rng.choice([None, None, 100]), rng.choice([16, 48, 64])
    freed = left and [length - queries - left for length in lengths]
    pages = Pages(device, lengths, page, 2, 64, 64, freed=freed)
    q = torch.randn(len(lengths), queries, 8, 64, device=device).bfloat16()
    sinks = torch.randn(8, device=device) + 3 if seed % 2 else None
    out, lse = pages.decode(q, window_size=(left or -1, 0), sinks=sinks, num_splits=rng.choice([0, 0, 1, 3]))
    for at, (k, v) in enumerate(pages.sequences):
        assert_near(out[at], lse[at], exact(q[at], k, v, left, sinks))


@pytest.mark.parametrize(("dim", "splits"), [(64, 5), (64, 40), (200, 40), (200, 100)])
def test_the_many_parts_of_one_sequence_are_merged(device, dim, splits):
    pages = Pages(device, [5000], 16, 1, dim, dim)
    q = torch.randn(1, 1, 3, dim, device=device).bfloat16()
    out, lse = pages.decode(q, num_splits=splits)
    assert_near(out[0], lse[0], exact(q[0], *pages.sequences[0]))


def test_hundreds_of_sequences_are_all_decoded(device):
    pages = Pages(device, [1 + at % 3 * 9 for at in range(300)] + [LONGEST], 16, 1, 32, 32)
    q = torch.randn(301, 1, 2, 32, device=device).bfloat16()
    out, lse = pages.decode(q)
    for at, (k, v) in enumerate(pages.sequences):
        assert_near(out[at], lse[at], exact(q[at], k, v))


@pytest.mark.parametrize(
    ("page", "dim", "v_dim", "left"),
    [(16, 128, 128, None), (16, 64, 64, 70), (48, 96, 96, None), (64, 128, 128, 130), (256, 128, 128, None),
     (16, 192, 128, None), (32, 256, 256, 70)],
)  # fmt: skip
def test_one_call_mixes_prefills_with_single_tokens(device, page, dim, v_dim, left):
    rng = random.Random(page + dim)
    queries = [1, LONGEST // 3, 0, 1, 4, 5, 1, 70]
    lengths = [count + extra for count, extra in zip(queries, uneven(rng, len(queries)), strict=True)]
    freed = left and [length - count - left for length, count in zip(lengths, queries, strict=True)]
    pages = Pages(device, lengths, page, 1, dim, v_dim, freed=freed)
    q, sinks = torch.randn(sum(queries), 4, dim, device=device).bfloat16(), torch.randn(4, device=device) + 3
    starts = [[0, *itertools.accumulate(each)] for each in (queries, lengths)]
    offsets = [torch.tensor(each, dtype=torch.int32, device=device) for each in starts]
    options = {"window_size": (left or -1, 0), "block_table": pages.table, "sinks": sinks, "return_attn_probs": True}
    out, lse, _ = flash_attn_varlen_func(q, *pages.caches, *offsets, max(queries), max(lengths), **options)
    for (first, past), (k, v) in zip(itertools.pairwise(starts[0]), pages.sequences, strict=True):
        assert_near(out[first:past], lse[:, first:past], exact(q[first:past], k, v, left, sinks))


def test_a_long_prefill_through_the_cache(device):
    pages = Pages(device, [LONGEST, 150, 200], 16, 1, 64, 64)
    q = torch.randn(3, 150, 2, 64, device=device).bfloat16()
    out, lse = pages.decode(q)
    for at, (k, v) in enumerate(pages.sequences):
        assert_near(out[at], lse[at], exact(q[at], k, v))


def test_latent_values_are_read_from_the_keys_only_if_they_are_a_view_of_them(device):
    pages = Pages(device, [LONGEST, 3, 70], 64, 1, 576)
    q, (cache,) = torch.randn(3, 2, 16, 576, device=device).bfloat16(), pages.caches
    for values, factor in ((cache[..., :512], 1), ((2 * cache)[..., :512], 2)):
        out, lse = pages.decode(q, cache, values)
        for at, (k,) in enumerate(pages.sequences):
            assert_near(out[at], lse[at], exact(q[at], k, factor * k[..., :512]))


@FORMATS
@pytest.mark.parametrize("size", [1, 1e-12, 1e12])
def test_an_fp8_cache_with_queries_in_bf16_of_any_size(device, dtype, size):
    pages = Pages(device, [LONGEST, 3, 70], 16, 2, 128, 128)
    q = (size * torch.randn(3, 1, 8, 128, device=device)).bfloat16()
    k_scale, v_scale = torch.rand(2, 3, 2, device=device) + 0.5
    k_scale = (k_scale[:1] / size).expand(3, 2)
    out, lse = pages.decode(q, *(each.to(dtype) for each in pages.caches), k_descale=k_scale, v_descale=v_scale)
    for at, (k, v) in enumerate(pages.sequences):
        k, v = (each.to(dtype).float() * scale[at, :, None] for each, scale in ((k, k_scale), (v, v_scale)))
        assert_near(out[at], lse[at], exact(q[at], k, v))


@pytest.mark.skipif(not fp8.FORMATS, reason="this torch has no fp8")
@pytest.mark.parametrize(("dim", "queries"), [(32, 70), (64, 8), (64, 70), (80, 70), (128, 12)])
def test_fp8_values_with_many_rows_of_queries(device, dim, queries):
    pages = Pages(device, [LONGEST, 70], 16, 1, dim, dim)
    q = torch.randn(2, queries, 8, dim, device=device).bfloat16()
    out, lse = pages.decode(q, *(each.to(torch.float8_e4m3fn) for each in pages.caches))
    for at, (k, v) in enumerate(pages.sequences):
        assert_near(out[at], lse[at], exact(q[at], k.to(torch.float8_e4m3fn), v.to(torch.float8_e4m3fn)))


@FORMATS
def test_every_fp8_number_is_appended_and_read_exactly(device, dtype):
    v = torch.arange(256, dtype=torch.uint8, device=device).view(dtype).view(1, 1, 1, 256)
    k_cache, v_cache = torch.zeros(2, 1, 16, 1, 256, dtype=torch.uint8, device=device).view(dtype)
    q = torch.zeros(1, 1, 1, 256, dtype=torch.bfloat16, device=device)
    out = flash_attn_with_kvcache(q, k_cache, v_cache, k_cache[:, 1:2], v, cache_seqlens=0)
    torch.testing.assert_close(out.float(), v.float(), atol=0, rtol=0, equal_nan=True)


@pytest.mark.skipif(EMULATED, reason="needs a real GPU")
def test_a_graph_follows_lengths_that_change(device):
    pages = Pages(device, [LONGEST] * 6, 16, 2, 128, 128)
    q = torch.randn(6, 1, 8, 128, device=device).bfloat16()
    pages.decode(q)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out, lse = pages.decode(q)
    for seed in range(4):
        lengths = uneven(random.Random(seed), 6)
        pages.lengths.copy_(torch.tensor(lengths))
        graph.replay()
        for at, (k, v) in enumerate(pages.sequences):
            assert_near(out[at], lse[at], exact(q[at], k[: lengths[at]], v[: lengths[at]]))
