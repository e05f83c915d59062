import json
import random

import pytest

from fa_ci.errors import UsageError
from fa_ci.store import history
from tests.support.speed import run_of, timed


def trend_of(file, levels, **fields):
    rng = random.Random(3)
    times = [timed([level * rng.gauss(1, 0.003)], **fields) for level in levels]
    runs = [run_of(each, started=f"2030-01-{day:02}") for day, each in enumerate(times, 1)]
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


@pytest.mark.parametrize(("level", "first_run"), [(1.05, ""), (1.2, "2030-01-07")])
def test_a_trend_keeps_the_floor_of_a_short_call(tmp_path, level, first_run):
    assert trend_of(tmp_path / "history.jsonl", [1] * 6 + [level] * 4, min_effect=0.1).first_run == first_run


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
