"""The rows that exploring proposes."""

import ast

from hypothesis import given
from hypothesis import strategies as st

from fa_ci.worker.exploring import variations


def proposed(names, listed, seed="0"):
    rows = [dict(zip(names.split(), each, strict=True)) for each in listed]
    changes = variations.of(rows, rows[0], seed)
    return [rows[0] | {name: ast.literal_eval(text) for name, text in each.items()} for each in changes]


@given(st.lists(st.tuples(st.integers(1, 8), st.integers(1, 8), st.integers(1, 500)), min_size=1, max_size=5))
def test_heads_always_divide_and_no_listed_row_is_proposed(listed):
    listed = [(group * kv_heads, kv_heads, length) for group, kv_heads, length in listed]
    rows = proposed("heads kv_heads length", listed)
    assert rows
    assert all(each["heads"] % each["kv_heads"] == 0 and tuple(each.values()) not in listed for each in rows)


def test_sizes_go_to_one_to_their_neighbours_and_to_the_next_size_up():
    assert {1, 4095, 4097, 16385} <= {each["n"] for each in proposed("n", [(4096,), (10000,)])}


def test_options_meet_in_new_pairs():
    assert {"causal": True, "bias": True} in proposed("causal bias", [(False, False), (True, False), (False, True)])


def test_a_knob_a_seed_and_a_length_that_offsets_end_on_stay():
    rows = proposed("chunk_size seed total ends width", [(16, 7, 50, [0, 20, 50], 8), (16, 7, 90, [0, 90], 8)])
    assert {(each["chunk_size"], each["seed"], each["total"], each["ends"][-1]) for each in rows} == {(16, 7, 50, 50)}


def test_a_seed_always_gives_the_same():
    listed = [(2, 64, 16, True), (4, 128, 32, False)]
    first, again, other = (proposed("batch length dim causal", listed, seed) for seed in "001")
    assert first == again != other


def test_lists_that_belong_together_and_the_reference_stay():
    listed = [([0, 3], [0, 5], "one", True), ([0, 1, 9], [0, 2, 4], "other", False)]
    assert proposed("q_ends k_ends reference causal", listed) == []


def test_a_slow_row_is_made_cheap_by_its_batch_alone():
    rows = [{"batch_size": 256, "length": 4096, "dim": 128}]
    assert variations.with_a_small_batch(rows, rows[0]) == {"batch_size": "2"}
