import contextlib
from types import SimpleNamespace

import pytest

from fa_ci.errors import PackageError
from fa_ci.runs import budget


@pytest.mark.parametrize(("first_takes", "second_gets"), [(22, 74), (72, 24), (80, 16), (150, 12)])
def test_a_stage_gets_what_the_one_before_has_left_and_at_least_half_of_its_share(
    monkeypatch, first_takes, second_gets
):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(budget, "time", SimpleNamespace(time=lambda: clock.now))
    whole = budget.Budget(100)
    with whole.stage(0.75):
        clock.now += first_takes
    with whole.stage():
        assert whole.stage_ends_at - clock.now == pytest.approx(second_gets)


@pytest.mark.parametrize(("has_failed", "is_used_up"), [(False, False), (True, True)])
def test_only_a_failed_stage_can_use_up_the_time_of_the_next(monkeypatch, has_failed, is_used_up):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr(budget, "time", SimpleNamespace(time=lambda: clock.now))
    whole = budget.Budget(100)
    with contextlib.suppress(PackageError), whole.stage(0.75):
        clock.now += 95
        if has_failed:
            raise PackageError("1 failed")
    with whole.stage():
        assert whole.is_nearly_over == is_used_up
