"""The statistics behind a verdict on speed, and behind a trend."""

import json
import math
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fa_ci.analysis import speed, student
from fa_ci.errors import UsageError
from fa_ci.machine import clocks
from fa_ci.records.result import Benchmark, Clocks, Environment, Result
from fa_ci.store import history


def timed(samples, name="case", **fields):
    return replace(Benchmark(name, "mine", "time", "ms", False, list(samples)), **fields)


def noisy(rng, level, count=20, noise=0.01):
    """With the outliers of a shared machine: one sample in twenty takes up to twice as long."""
    return [level * math.exp(rng.gauss(0, noise)) * (1 + rng.random() * (rng.random() < 0.05)) for _ in range(count)]


def run_of(*benchmarks, started="", **environment):
    found = Environment(**{"gpu": "H100", "gpu_uuid": "a"} | environment)
    return Result(1, "passed", "p", "mine", "host", "gpu", started=started, environment=found, benchmarks=[*benchmarks])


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


def trend_of(file, levels):
    rng = random.Random(3)
    runs = [run_of(timed([at * rng.gauss(1, 0.003)]), started=f"2030-01-{day:02}") for day, at in enumerate(levels, 1)]
    history.add(runs, file)
    return runs[-1].trends[0]


@pytest.mark.parametrize(
    ("levels", "first_run"),
    [
        ([1] * 12, ""),
        ([1] * 6 + [1.1] * 4, "2030-01-07"),
        ([1] * 6 + [1.5] + [1] * 5, ""),
        ([1] * 8 + [1.1] * 2, ""),
        ([1] * 5 + [1.3] * 5 + [1.2] * 5, "2030-01-11"),
    ],
)
def test_a_trend_names_the_first_run_of_the_latest_lasting_change(tmp_path, levels, first_run):
    assert trend_of(tmp_path / "history.jsonl", levels).first_run == first_run


def test_the_history_outlives_a_crash_and_takes_a_run_once(tmp_path):
    file = tmp_path / "history.jsonl"
    trend_of(file, [1, 1, 1])
    file.write_bytes(file.read_bytes()[:-20])
    assert len(trend_of(file, [1, 1, 1, 1]).values) == len(history.load(file)) == 4


@pytest.mark.parametrize(("text", "message"), [("my notes\n", "no entry"), (json.dumps({"format": 2}), "Upgrade")])
def test_another_file_is_not_taken_for_the_history(tmp_path, text, message):
    (file := tmp_path / "notes").write_text(text)
    with pytest.raises(UsageError, match=f"notes:1: .*{message}"):
        trend_of(file, [1, 1])
    assert file.read_text() == text


def test_clocks_count_while_the_gpu_is_busy(tmp_path):
    text = "0, 345, 2619, 0x1\n99, 1980, 2619, 0x0\n100, 1500, 2619, 0x4\n[N/A], x\n100, 1410, 2619, 0x24\n100, 14"
    shares = {"power cap": 0.667, "thermal slowdown": 0.333}
    assert clocks.summary(list(clocks.from_nvidia_smi(text))) == Clocks(1410, 1500, 1980, 2619, shares)
    (monitor := tmp_path / "hwmon/hwmon3").mkdir(parents=True)
    (tmp_path / "gpu_busy_percent").write_text("97\n")
    (monitor / "freq1_input").write_text("2100000000\n")
    (monitor / "freq2_input").write_text("1300000000\n")
    assert clocks.summary(list(clocks.from_sysfs(tmp_path))) == Clocks(2100, 2100, 2100, 1300, None)
