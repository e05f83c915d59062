"""Puts the sanitizer between a launch and the interpreter."""

from __future__ import annotations

import atexit
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import triton.language as tl

from fa_ci.records import findings
from fa_ci.records.targets import Emulation
from fa_ci.worker.emulation.interpreter import launches
from fa_ci.worker.emulation.interpreter.builder import BUILDER
from fa_ci.worker.emulation.sanitizer import autotuning, launch_limits, offsets, recompiles, reporting
from fa_ci.worker.emulation.sanitizer.builder import Sanitizing
from fa_ci.worker.emulation.sanitizer.launch import Launch
from fa_ci.worker.emulation.sanitizer.suspects import SUSPECTS
from fa_ci.worker.tracebacks import places


def install(emulation: Emulation) -> None:
    BUILDER.__class__ = Sanitizing
    launches.around_each_launch = _watching
    autotuning.install(launches.BENCH_FOR_REAL, tries_all=emulation.tier == "full")
    reporting.before_a_test_ends.append(SUSPECTS.settle)
    atexit.register(SUSPECTS.settle)


@contextmanager
def _watching(
    kernel: Any, given: Mapping[str, Any], converted: Mapping[str, Any], grid: Sequence[int]
) -> Iterator[Callable[[], None]]:
    """Yield what is to be called at the start of each program."""
    builder: Any = BUILDER
    builder.launched_at = places.of_caller()
    if builder.target and (refusal := launch_limits.refusal_of_grid(builder.target, grid, builder.options.num_warps)):
        reporting.report(findings.REFUSED_LAUNCH, kernel.__name__, builder.launched_at, refusal)
        raise RuntimeError(f"Triton Error [{'HIP' if builder.target.vendor == 'rocm' else 'CUDA'}]: invalid argument")
    recompiles.note(kernel, given)
    reporting.reached(kernel)
    for value in converted.values():
        if isinstance(value, tl.tensor) and value.dtype.is_int():
            value.handle.growth = offsets.ARGUMENT
    builder.launch = launch = Launch(kernel, autotuning.remark())
    last = tuple(size - 1 for size in grid)

    def start_program() -> None:
        launch.order.start(builder.grid_idx)
        builder.loads.forget()
        builder.follows_offsets = builder.grid_idx in ((0, 0, 0), last)  # the others compute theirs in the same way

    autotuning.before(launch)
    try:
        yield start_program
        autotuning.after(launch)
    finally:
        builder.__class__ = Sanitizing
        builder.loads.forget()
        del builder.launch
        launch.report()
