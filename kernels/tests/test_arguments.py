"""A bad argument is refused by name."""

import random

import pytest
import torch

import fa_kernels
from fa_kernels import checks


@pytest.fixture
def make(device):
    return lambda *shape, dtype=torch.float16: torch.zeros(shape, dtype=dtype, device=device)


DENSE = {
    "q: fp32": lambda make: {"q": make(2, 5, 4, 32, dtype=torch.float32)},
    "q: three axes": lambda make: {"q": make(5, 4, 32)},
    "q: head dim 257": lambda make: {"q": make(2, 5, 4, 257)},
    "q: no tensor": lambda make: {"q": [1.0]},
    "k: another batch": lambda make: {"k": make(3, 7, 2, 32)},
    "k: heads that do not divide": lambda make: {"k": make(2, 7, 3, 32)},
    "k: another dtype": lambda make: {"k": make(2, 7, 2, 32, dtype=torch.bfloat16)},
    "k: another device": lambda make: {"k": torch.zeros(2, 7, 2, 32, dtype=torch.float16, device="meta")},
    "v: another length": lambda make: {"v": make(2, 8, 2, 32)},
    "v: head dim 257": lambda make: {"v": make(2, 7, 2, 257)},
    "sinks: per KV head": lambda make: {"sinks": make(2)},
    "dropout_p: 1": lambda make: {"dropout_p": 1.0},
    "softcap: negative": lambda make: {"softcap": -1.0},
    "window_size: one number": lambda make: {"window_size": 4},
    "window_size: below -1": lambda make: {"window_size": (-2, 0)},
    "alibi_slopes: fp16": lambda make: {"alibi_slopes": make(4)},
    "alibi_slopes: per KV head": lambda make: {"alibi_slopes": make(2, dtype=torch.float32)},
}
CACHE = {
    "cache_seqlens: missing": lambda make: {"cache_seqlens": None},
    "cache_seqlens: past the end": lambda make: {"cache_seqlens": 16},
    "cache_seqlens: int64": lambda make: {"cache_seqlens": make(2, dtype=torch.int64)},
    "v: missing": lambda make: {"v": None},
    "v_cache: strided dims": lambda make: {"v_cache": make(2, 16, 2, 64)[..., ::2]},
    "k_cache: too few slots": lambda make: {"k_cache": make(1, 16, 2, 32), "v_cache": make(1, 16, 2, 32)},
    "rotary_sin: missing": lambda make: {"rotary_cos": make(16, 8)},
    "rotary_cos: too wide": lambda make: {"rotary_cos": make(16, 32), "rotary_sin": make(16, 32)},
    "block_table: with padding": lambda make: {
        "block_table": make(2, 1, dtype=torch.int32),
        "cache_leftpad": make(2, dtype=torch.int32),
    },
    "k_descale: with no fp8": lambda make: {"k_descale": make(2, 2, dtype=torch.float32)},
    "v_descale: per query head": lambda make: {"v_descale": make(2, 4, dtype=torch.float32)},
    "q: head dim 577": lambda make: {"q": make(2, 1, 4, 577)},
    "num_splits: negative": lambda make: {"num_splits": -1},
}


@pytest.mark.parametrize("fault", DENSE)
def test_dense(make, fault):
    arguments = {"q": make(2, 5, 4, 32), "k": make(2, 7, 2, 32), "v": make(2, 7, 2, 32)}
    with pytest.raises(ValueError, match=rf"^{fault.partition(':')[0]} "):
        fa_kernels.flash_attn_func(**arguments | DENSE[fault](make))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU, real or emulated")
def test_the_short_way_through_the_checks_lets_no_fault_pass(monkeypatch):
    rng = random.Random(0)

    def mostly(usual, *others):
        return usual if rng.random() < 0.93 else rng.choice(others)

    def tensor(heads, dim, dtype):
        shape = (mostly(2, 1), mostly(3, 0, 5), mostly(heads, 0, 3), mostly(dim, 8))[mostly(0, 1) :]
        return torch.empty(shape, dtype=mostly(dtype, torch.bfloat16), device=mostly("cuda", "meta"))

    def refusal(tensors):
        try:
            checks.batched(*tensors)
        except ValueError as error:
            return str(error)
        return None

    kinds = [(mostly(16, 0, 256, 257), mostly(torch.float16, torch.float32)) for _ in range(600)]
    calls = [[tensor(heads, *kind) for heads in (4, 2, 2)] for kind in kinds]
    assert sum(checks._are_usual(*each) for each in calls) > 50
    found = list(map(refusal, calls))
    monkeypatch.setattr(checks, "_are_usual", lambda *tensors: False)
    assert found == list(map(refusal, calls))


@pytest.mark.parametrize("fault", CACHE)
def test_cache(make, fault):
    arguments = {"q": make(2, 1, 4, 32), "k_cache": make(2, 16, 2, 32), "v_cache": make(2, 16, 2, 32)}
    arguments |= {"k": make(2, 1, 2, 32), "v": make(2, 1, 2, 32), "cache_seqlens": 3}
    with pytest.raises(ValueError, match=rf"^{fault.partition(':')[0]} "):
        fa_kernels.flash_attn_with_kvcache(**arguments | CACHE[fault](make))


def test_offsets_must_be_int32(make):
    offsets = make(2, dtype=torch.int64)
    with pytest.raises(ValueError, match=r"^cu_seqlens "):
        fa_kernels.flash_attn_varlen_qkvpacked_func(make(5, 3, 2, 32), offsets, 5)
