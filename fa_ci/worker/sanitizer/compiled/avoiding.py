"""Looks for a setting with which a fault of the compiler is gone. None that it tries changes what is computed."""

from __future__ import annotations

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

from fa_ci.records.suites import SuiteOrders
from fa_ci.records.targets import MOST_THREADS
from fa_ci.worker.executors.compiled.programs import Program
from fa_ci.worker.isolation import CompileError
from fa_ci.worker.launches import compiling
from fa_ci.worker.launches.launch import Launch
from fa_ci.worker.sanitizer.compiled.options import back_to_defaults

_SHARE_OF_THE_BUDGET = 0.1  # for one search. A large kernel takes many seconds for each setting
# Each turns off one of the AMD back end's optimisations.
_SWITCHES = ("TRITON_HIP_USE_BLOCK_PINGPONG", "TRITON_HIP_USE_ASYNC_COPY", "AMDGCN_USE_BUFFER_OPS")


@dataclass(frozen=True)
class Change:
    options: Mapping[str, Any] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return " ".join(f"{name}={value}" for name, value in {**self.options, **self.variables}.items())


def search(launch: Launch, is_right: Callable[[Program], bool]) -> Change | None:
    target = launch.specialisation.target
    assert target
    orders = SuiteOrders.current()
    budget = (orders and orders.selection and orders.selection.budget) or math.inf
    ends_at = time.time() + budget * _SHARE_OF_THE_BUDGET
    for change in _changes(launch.specialisation.options, MOST_THREADS // target.warp_size):
        if time.time() > ends_at:
            break
        with contextlib.suppress(CompileError, compiling.UntranslatableError):
            with mock.patch.dict(os.environ, change.variables):
                program = compiling.program_with(launch.specialisation, change.options)
            if program.library and is_right(program):
                return change
    return None


def _changes(options: Mapping[str, Any], most_warps: int) -> Iterator[Change]:
    for name, usual in back_to_defaults(options).items():
        yield Change({name: usual})
    for stages in range(min((options["num_stages"] or 2) - 1, 3), 0, -1):  # up to Triton 3.1, 0 asks for two
        yield Change({"num_stages": stages})
    for warps in dict.fromkeys([options["num_warps"] // 2, options["num_warps"] * 2, 1]):
        if 1 <= warps <= most_warps and warps != options["num_warps"]:
            yield Change({"num_warps": warps})
    for name in _SWITCHES:
        yield Change(variables={name: "0"})
