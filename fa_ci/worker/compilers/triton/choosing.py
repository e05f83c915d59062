"""Which launches and configurations are compiled, when a run has a budget or is only about a change."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from fa_ci.records.events import LeftOut
from fa_ci.records.messages import emit
from fa_ci.records.suites import SuiteOrders
from fa_ci.records.targets import Emulation
from fa_ci.records.variables import TEST_VARIABLE
from fa_ci.worker import allowance

T = TypeVar("T")


class Later:
    """Stands for a kernel that is compiled only if the program asks something of it."""

    def __init__(self, compile_now: Callable[[], Any]) -> None:
        self._compile_now = compile_now

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compile_now(), name)

    def __getitem__(self, grid: Any) -> Any:
        return self._compile_now()[grid]


def is_beyond_the_change(kernel: str) -> bool:
    orders, emulation = SuiteOrders.current(), Emulation.current()
    focus = orders and orders.selection and orders.selection.focus
    if not focus or (emulation and emulation.fills_a_gpus_cache):
        return False
    return focus.leaves_out_the_rest and focus.is_in_kernels_only and kernel not in focus.kernels


def stop_a_program_that_is_out_of_time() -> None:
    """A test is stopped by its pool. Any other program can only be stopped from within."""
    orders = SuiteOrders.current()
    if orders and orders.selection and orders.selection.is_over and not os.environ.get(TEST_VARIABLE):
        emit(LeftOut([], "budget"))
        os._exit(0)


def in_batches(kernel: str, choices: Sequence[T], one_fits: Callable[[], bool]) -> Iterator[Sequence[T]]:
    """Under a budget the first choice goes first, and then those that are the most likely to overflow.

    But while none fits, the smallest go first, whatever the time: it is a fault only if none does.
    """
    deadline, emulation = allowance.deadline(), Emulation.current()
    if deadline is None or emulation is None:
        yield choices
        return
    yield choices[:1]
    others = sorted(choices[1:], key=_size)
    while others and not one_fits():
        yield [others.pop(0)]
    while others and time.time() < deadline:
        yield [others.pop() for _ in range(min(emulation.compilers, len(others)))]
    if others:
        emit(LeftOut([kernel], "configuration"))


def _size(configuration: Any) -> int:
    numbers = [getattr(configuration, "num_stages", 1), *getattr(configuration, "kwargs", {}).values()]
    return math.prod(each for each in numbers if type(each) is int and each > 0)
