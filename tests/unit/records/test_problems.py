"""The counts behind every published TFLOP/s and GB/s."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fa_ci.config.grids import Peak
from fa_ci.records.problems import PREFIX, WINDOW, Problem
from fa_ci.records.result import Benchmark
from fa_ci.stages.bench.micro import derived

DENSE = Problem(kind="dense", variant="none", batch=4, heads=16, kv_heads=16, length=4096, dim=128, chart="dense")
DECODE = Problem(kind="decode", variant="none", batch=16, heads=32, kv_heads=8, length=8192, dim=128, chart="decode")


def test_dense_cases_count_as_flash_attention_does():
    assert DENSE.flops("forward") == 4 * 4 * 16 * 4096**2 * 128
    assert DENSE.flops("backward") == 2.5 * DENSE.flops("forward")
    assert replace(DENSE, variant="causal").flops("forward") == DENSE.flops("forward") / 2
    assert replace(DENSE, kv_heads=2).flops("forward") == DENSE.flops("forward")


@pytest.mark.parametrize("variant", ["causal", "alibi", "softcap", "window", "prefix"])
@pytest.mark.parametrize("length", [1, 7, 512, 513, 514, 900])
def test_a_mask_counts_the_pairs_that_attend_with_half_of_its_diagonal(variant, length):
    def weight(query, key):
        if variant == "prefix" and key < PREFIX:
            return 1
        if key > query or (variant == "window" and query - key > WINDOW):
            return 0
        return 0.5 if key == query else 1

    pairs = sum(weight(query, key) for query in range(length) for key in range(length))
    assert replace(DENSE, variant=variant, batch=1, heads=1, dim=1, length=length).flops("forward") == 4 * pairs


@given(batch=st.integers(1, 9), length=st.integers(1, 5000))
def test_variable_lengths_keep_the_tokens_and_count_each_sequence(batch, length):
    varlen = replace(DENSE, kind="varlen", batch=batch, length=length)
    assert sum(varlen.lengths) == batch * length
    assert min(varlen.lengths) > 0
    assert varlen.flops("forward") == sum(replace(DENSE, batch=1, length=n).flops("forward") for n in varlen.lengths)


def test_bytes_are_those_of_q_k_v_and_the_output():
    one_tensor = 4 * 4096 * 16 * 128 * 2
    assert DENSE.bytes_moved("forward") == 4 * one_tensor
    assert DENSE.bytes_moved("backward") == 8 * one_tensor
    assert replace(DENSE, kv_heads=4).bytes_moved("forward") == 2.5 * one_tensor


def test_decoding_has_one_query_and_reads_only_the_keys_in_its_window():
    query_and_output, one_key_and_value = 2 * 16 * 32 * 128 * 2, 2 * 16 * 8 * 128 * 2
    assert DECODE.flops("forward") == 4 * 16 * 32 * 8192 * 128
    assert DECODE.bytes_moved("forward") == query_and_output + 8192 * one_key_and_value
    assert replace(DECODE, variant="window").bytes_moved("forward") == query_and_output + 513 * one_key_and_value


@pytest.mark.parametrize(
    ("problem", "metric", "value", "share"),
    [(DENSE, "forward throughput", 549.76, 54.976), (DECODE, "forward bandwidth", 537.13, 26.857)],
)
def test_the_charted_figure_follows_from_the_median_time(problem, metric, value, share):
    time = Benchmark("case", "mine", "forward time", "ms", False, [0.9, 1.0, 5.0], chart=problem.chart)
    figures = {each.metric: each for each in derived(time, problem, "forward", None, Peak(tflops=1000, gb_per_s=2000))}
    assert [name for name, each in figures.items() if each.chart] == [metric]
    assert figures[metric].samples == pytest.approx([value], rel=1e-4)
    assert figures["forward share of peak"].samples == pytest.approx([share], rel=1e-4)


def test_a_value_dim_and_fp8_change_the_counts():
    assert replace(DENSE, dim=192, v_dim=128).flops("forward") == DENSE.flops("forward") * (192 + 128) / 256
    assert replace(DENSE, dtype="fp8").bytes_moved("forward") == DENSE.bytes_moved("forward") * 5 / 8
    latent = replace(DECODE, dim=576, v_dim=512, kv_heads=1)  # its values are a part of its keys
    assert latent.bytes_moved("forward") == 2 * 16 * (32 * (576 + 512) + 8192 * 576)


@pytest.mark.parametrize("variant", ["causal", "freed-pages"])
def test_a_mixed_batch_counts_the_pairs_of_its_chunks_and_its_decodes(variant):
    problem = replace(DECODE, kind="mixed", variant=variant, length=2048)
    reach = WINDOW + 1 if variant == "freed-pages" else 1 << 30
    pairs = 0
    for queries, keys in zip(problem.queries, problem.lengths, strict=True):
        pairs += sum(min(row + 1, reach) for row in range(keys - queries, keys)) - (queries / 2 if queries > 1 else 0)
    assert sorted(problem.queries)[-3:] == [1, 512, 512]
    assert problem.flops("forward") == 4 * 32 * 128 * pairs
