import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fa_ci.records.shards import Shard, split
from fa_ci.records.suites import SuiteOrders

NAMES = st.text(max_size=4)


@given(st.lists(NAMES), st.dictionaries(NAMES, st.floats(-1, 1e6)), st.integers(1, 12), st.randoms())
def test_shards_are_disjoint_and_complete_in_whatever_order_each_collects(ids, durations, count, rng):
    durations |= {name: rng.random() for name in ids[::2]}
    chosen = [
        SuiteOrders(".", 1, shard=index, loads=[0.0] * count, durations=durations).select(rng.sample(ids, len(ids)))
        for index in range(count)
    ]
    assert sorted(name for shard in chosen for name in shard) == sorted(set(ids))


@pytest.mark.parametrize("tests", [24, 60, 942, 20_000])
@pytest.mark.parametrize("spread", ["even", "alike", "long-tailed"])
def test_the_slowest_of_8_shards_is_within_10_percent_of_the_ideal(tests, spread):
    rng = random.Random(tests)
    draw = {"even": rng.random, "alike": lambda: rng.uniform(5, 10), "long-tailed": lambda: rng.lognormvariate(0, 2)}
    for _ in range(20 if tests < 1000 else 1):
        durations = {f"test_{number}": draw[spread]() for number in range(tests)}
        shares, _ = split(durations, durations, [0.0] * 8)
        ideal = max(sum(durations.values()) / 8, *durations.values())
        assert max(sum(map(durations.get, share)) for share in shares) <= 1.1 * ideal


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "1/0", "a/b", "1/257", "-1/2", "١/٢"])
def test_a_shard_that_is_none(text):
    with pytest.raises(ValueError, match="I/N"):
        Shard.parse(text)
