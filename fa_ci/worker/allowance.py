"""The time that the running test may spend on extras, such as an autotuner's other configurations."""

import time

from fa_ci.records.suites import SuiteOrders

_SHARE_OF_A_LAUNCH = 0.2  # of the time that is left, in a program that has no tests to share it among

ends_at: float | None = None  # a pool sets this for each test


def deadline() -> float | None:
    """Return None if there is no budget."""
    orders = SuiteOrders.current()
    if ends_at is not None or not (orders and orders.selection and orders.selection.ends_at):
        return ends_at
    return time.time() + (orders.selection.ends_at - time.time()) * _SHARE_OF_A_LAUNCH
