"""When the record of what a test launched may leave it out."""

import pytest

from fa_ci.records.result import Reach
from fa_ci.records.selection import Focus, Selection
from fa_ci.records.suites import SuiteOrders

TEST = "t.py::test"


@pytest.mark.parametrize(
    ("changed", "kernels", "helpers", "sharing", "runs"),
    [
        ("other", ["own"], [], [], False),
        ("other", ["own"], ["other"], [], True),
        ("other", [], [], [], True),
        ("other", ["own"], [], [TEST], True),
        ("never_seen", ["own"], [], [], True),
    ],
)
def test_only_a_whole_record_overrules_the_names(changed, kernels, helpers, sharing, runs):
    record = [
        Reach("unit", {TEST: 1}, 1, kernels, helpers, {}, [], has_passed=True),
        Reach("unit", {"t.py::another": 1}, 1, ["other"], [], {}, [], has_passed=True),
    ]
    focus = Focus(True, {"t.py": {"test": 3}}, [changed], {}, [], is_in_kernels_only=True)
    orders = SuiteOrders("", 1, selection=Selection(focus=focus, reach=record))
    assert orders.select([TEST], sharing) == ({TEST} if runs else set())
