from types import SimpleNamespace

import pytest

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
