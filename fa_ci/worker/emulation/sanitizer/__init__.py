"""Finds faults of memory and of launches while kernels run in the interpreter.

    watching       starts and ends each launch, and installs all the rest
    builder        takes every load, store and atomic through the checks below
    launch         what is known about the running launch
    bounds         accesses outside the allocation that their pointer came from
    races          programs that touch one place, with nothing to order them
    barriers       threads of one program that do
    poison         marks the memory that nothing has written
    taint          follows values that were loaded from it through a kernel
    suspects       follows them from kernel to kernel, until they reach a result
    offsets        32-bit offsets that large tensors will wrap
    autotuning     tries the other configurations of an autotuner
    torch_calls    what the package does with tensors between launches
    reporting      tells the host

`launch_limits` and `recompiles` need no values, so they also work where kernels are only compiled.
"""

from __future__ import annotations

import importlib
import importlib.util
from types import ModuleType

from fa_ci.records.targets import Emulation


def install(triton: ModuleType, emulation: Emulation) -> None:
    if importlib.util.find_spec("triton.runtime") is not None:  # else it cannot launch anything
        importlib.import_module(f"{__name__}.watching").install(emulation)
