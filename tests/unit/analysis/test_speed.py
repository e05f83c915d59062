import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fa_ci.analysis import speed, student
from tests.support.speed import run_of, timed


def noisy(rng, level, count=20, noise=0.01):
    """With the outliers of a shared machine: one sample in twenty takes up to twice as long."""
    return [level * math.exp(rng.gauss(0, noise)) * (1 + rng.random() * (rng.random() < 0.05)) for _ in range(count)]


def verdicts(pairs):
    return [change.verdict for change in speed.judge(pairs, 0.02)]


@pytest.mark.parametrize(
    ("t", "freedom", "chance"),
    [(12.706, 1, 0.025), (2.920, 2, 0.05), (5.841, 3, 0.005), (2.228, 10, 0.025), (4.025, 11, 0.001), (0, 7, 0.5)],
)
def test_students_t_agrees_with_the_printed_tables(t, freedom, chance):
    assert student.tail(t, freedom) == pytest.approx(chance, rel=1e-3)


@pytest.mark.parametrize("in_turns", [True, False])
def test_noise_alone_seldom_marks_a_run_of_many_cases(in_turns):
    rng = random.Random(1)

    def run():
        return [speed.Pair(timed(noisy(rng, 1, noise=0.05)), noisy(rng, 1, noise=0.05), in_turns) for _ in range(50)]

    assert sum("slower" in verdicts(run()) for _ in range(100)) <= 3


def test_three_percent_stand_out_among_many_cases():
    rng = random.Random(2)
    levels = [1.03] * 20 + [1.0] * 180
    found = verdicts(
        [speed.Pair(timed(noisy(rng, at, noise=0.005)), noisy(rng, 1, noise=0.005), True) for at in levels]
    )
    assert found[:20].count("slower") >= 18
    assert set(found[20:]) <= {"unchanged", "inconclusive"}
    assert found[20:].count("unchanged") >= 170


@pytest.mark.parametrize(
    ("head", "base", "verdict"),
    [
        (timed([1.1] * 5), [1.0] * 5, "slower"),
        (timed([1.1] * 5, unit="TFLOP/s", higher_is_better=True), [1.0] * 5, "faster"),
        (timed([1.01] * 9), [1.0] * 9, "unchanged"),
        (timed([0.7, 1.1, 1.5]), [0.6, 1.0, 1.4], "inconclusive"),
        (timed([9.0]), [1.0], "inconclusive"),
        (timed([9.0] * 5, unit=""), [1.0] * 5, "inconclusive"),
        (timed([9.0] * 5), [0.0] * 5, "inconclusive"),
    ],
)
def test_a_verdict_needs_a_direction_an_effect_and_known_noise(head, base, verdict):
    assert verdicts([speed.Pair(head, base)]) == [verdict]


@given(*[st.lists(st.floats(0.01, 100), min_size=3, max_size=25)] * 2)
def test_swapping_the_sides_swaps_the_verdict(one, other):
    (forth,), (back,) = verdicts([speed.Pair(timed(one), other)]), verdicts([speed.Pair(timed(other), one)])
    assert back == {"slower": "faster", "faster": "slower"}.get(forth, forth)


@pytest.mark.parametrize("other", [{"gpu": "B200"}, {"gpu_uuid": "b"}, {"power_limit_watts": 350.0}])
def test_another_device_gets_no_verdict(other):
    assert verdicts(speed.stored(run_of(timed([1] * 5)), run_of(timed([2] * 5)))) == ["slower"]
    assert verdicts(speed.stored(run_of(timed([1] * 5)), run_of(timed([2] * 5), **other))) == [None]


def test_a_machine_that_slowed_its_peers_too_convicts_nobody():
    def run(own, peer):
        return run_of(timed([own] * 5), timed([peer] * 5, backend="cuDNN", peer=True))

    assert verdicts(speed.stored(run(1, 1), run(1.1, 1.1))) == ["inconclusive"]
    assert verdicts(speed.stored(run(1, 1), run(1.3, 1.1))) == ["slower"]
