"""vLLM's Triton attention for serving. It has no backward pass."""

import itertools

import pytest
import torch
from comparing import attention, compare, normal
from vllm_kernels import merging, prefill, unified

HEADS, KV_HEADS, DIM, PAGE = 4, 2, 64, 16
LENGTHS = [70, 23, 40]
PAGES = [[7, 2, 9, 4, 11], [1, 8, 0, 0, 0], [3, 10, 5, 0, 0]]


def int32(values):
    return torch.tensor(values, dtype=torch.int32, device="cuda")


def check_paged(queries=(9, 23, 1), cache_type=torch.bfloat16, options=None, **features):
    """Attend over a paged cache. `queries` has each sequence's number of new tokens."""
    starts = [0, *itertools.accumulate(queries)]
    scale = torch.ones(len(queries), KV_HEADS, device="cuda")

    def function(q, k, v):
        out = torch.empty_like(q)
        unified.unified_attention(
            *(q, k.to(cache_type), v.to(cache_type), out),
            cu_seqlens_q=int32(starts),
            max_seqlen_q=max(queries),
            seqused_k=int32(LENGTHS),
            max_seqlen_k=max(LENGTHS),
            softmax_scale=DIM**-0.5,
            causal=True,
            window_size=(features.get("window", 0) - 1, 0),
            block_table=int32(PAGES),
            softcap=features.get("softcap", 0),
            q_descale=None,
            k_descale=scale,
            v_descale=scale,
            sinks=features.get("sinks"),
            alibi_slopes=features.get("slopes"),
            **(options or {}),
        )
        return out

    def reference(q, k, v):
        sequences = zip(q.split(list(queries)), PAGES, LENGTHS, strict=True)
        return torch.cat(
            [attention(q, k[at].flatten(0, 1)[:n], v[at].flatten(0, 1)[:n], **features) for q, at, n in sequences]
        )

    cache = [normal(12, PAGE, KV_HEADS, DIM).to(cache_type).bfloat16() for _ in range(2)]
    compare(function, reference, [normal(starts[-1], HEADS, DIM), *cache], backward=False)


def test_prefill_mixed_with_decoding():
    check_paged()


def test_a_window():
    check_paged(window=20)


def test_a_softcap():
    check_paged(softcap=2.0)


def test_sinks():
    check_paged(sinks=normal(HEADS, dtype=torch.float32))


def test_alibi():
    check_paged(slopes=normal(HEADS, dtype=torch.float32).abs() / 8)


def test_an_fp8_cache():
    check_paged(cache_type=torch.float8_e4m3fn, options={"kv_quant_mode": unified.KVQuantMode.FP8_PER_TENSOR})


def test_decoding_in_segments():
    options = {
        "seq_threshold_3D": 8,
        "num_par_softmax_segments": 4,
        "softmax_segm_output": torch.empty(8, HEADS, 4, DIM, device="cuda"),
        "softmax_segm_max": torch.empty(8, HEADS, 4, device="cuda"),
        "softmax_segm_expsum": torch.empty(8, HEADS, 4, device="cuda"),
    }
    check_paged(queries=(1, 1, 1), options=options)


@pytest.mark.parametrize("causal", [True, False])
def test_context_attention(causal):
    def function(q, k, v):
        out = torch.empty_like(q)
        prefill.context_attention_fwd(q, k, v, out, int32([0, 70, 93]), int32(LENGTHS), 70, is_causal=causal)
        return out

    def reference(*inputs):
        sequences = zip(*(each.split(LENGTHS) for each in inputs), strict=True)
        return torch.cat([attention(*each, causal=causal) for each in sequences])

    inputs = [normal(sum(LENGTHS), heads, DIM) for heads in (HEADS, KV_HEADS, KV_HEADS)]
    compare(function, reference, inputs, backward=False)


def test_merging_two_parts():
    def function(first, first_lse, second, second_lse):
        out = torch.empty_like(first)
        merging.merge_attn_states(out, first, first_lse, second, second_lse)
        return out

    def reference(first, first_lse, second, second_lse):
        return torch.lerp(second, first, (first_lse - second_lse).sigmoid().T[..., None])

    inputs = [each for _ in range(2) for each in (normal(10, HEADS, DIM), normal(HEADS, 10, dtype=torch.float32))]
    compare(function, reference, inputs, backward=False)
