"""A pytest plugin that counts the launches that find their kernel compiled: `PYTHONPATH=scripts pytest -p cache_hits`.

It needs a GPU, and Triton 3.4 or later. The kernels that Inductor generates do not count.
"""

import os
from collections import Counter
from typing import Any

import pytest

OF_INDUCTOR = ("triton_poi", "triton_red", "triton_per", "triton_tem", "triton_for")

counts: Counter[str] = Counter()
compiled_late: list[str] = []


def pytest_sessionstart() -> None:
    import triton

    def note_a_kernel(*, src: Any, cache_hit: bool, **_: Any) -> None:
        if not src.name.startswith(OF_INDUCTOR):
            counts["kernels"] += 1
            if not cache_hit:
                compiled_late.append(f"{src.name} in {os.environ.get('PYTEST_CURRENT_TEST')}")

    def note_a_launch(launch: Any) -> None:
        if not launch.data["name"].startswith(OF_INDUCTOR):
            counts["launches"] += 1

    triton.knobs.compilation.listener = note_a_kernel
    triton.knobs.runtime.launch_enter_hook = note_a_launch


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    for each in compiled_late:
        terminalreporter.line(f"compiled late: {each}")
    for unit in ("launches", "kernels"):
        terminalreporter.line(f"{counts[unit] - len(compiled_late)} of {counts[unit]} {unit} needed no compiling")
