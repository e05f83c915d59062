from types import SimpleNamespace

import pytest

from fa_ci.records.events import Launched
from fa_ci.records.selection import Focus, Selection
from fa_ci.worker.pool import early_end


@pytest.mark.parametrize(
    ("changed", "failing", "ends_after"),
    [
        (["forward"], "forward", 5),
        (["forward", "helper"], "forward", 5),
        (["forward", "backward"], "forward", 20),
        (["forward"], "another", None),
    ],
)
def test_a_failure_of_the_change_ends_a_run_but_other_changed_kernels_get_time(
    monkeypatch, changed, failing, ends_after
):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(early_end, "time", SimpleNamespace(time=lambda: clock.now))
    focus = Focus(True, {}, changed, {}, [], is_in_kernels_only=True, helpers=["helper"])
    end = early_end.EarlyEnd(Selection(ends_at=100, budget=100, focus=focus, ends_early=True))
    end.note([Launched("test_a", "forward", "a.py:1")], is_a_new_failure=False)
    end.note([Launched("test_b", failing, "a.py:1")], is_a_new_failure=True)
    while clock.now < 100 and not end.is_due:
        clock.now += 1
    assert clock.now == (ends_after or 100)
