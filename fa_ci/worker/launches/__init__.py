"""Takes the place of a kernel's launch, and has an executor run it on the CPU.

    handlers            the one patch of Triton's launches and autotuner, into which all others are plugged
    driver              stands in for Triton's driver
    on_the_cpu          the handlers that run a launch on the CPU
    on_a_gpu            the handler that only notes which kernels a real GPU launches
    specialising        stands in for the compiler, and gives a kernel's program
    compiling           asks the real compiler, and gives a program of the code that it generates
    launch              one launch: its arguments, its memory and how it ends
    from_compiled_code  gives a launch the values of that code

This folder, `sanitizer`, `compilers.triton` and the executors' front ends hold all that fa-ci knows
of Triton's private interfaces.
"""

import functools
import importlib
import importlib.util
from types import ModuleType
from typing import Any

from fa_ci.records.targets import Emulation


def keep_jit_functions(jit_module: Any, emulation: Emulation) -> None:
    """Make `triton.jit` give what it gives on a GPU, even where TRITON_INTERPRET is set."""

    @functools.wraps(jit_module.jit)
    def jit(fn: Any = None, **options: Any) -> Any:
        decorate = functools.partial(jit_module.JITFunction, **options)
        return decorate if fn is None else decorate(fn)

    jit_module.jit = jit


def install(triton: ModuleType, emulation: Emulation) -> None:
    if importlib.util.find_spec("triton.runtime") is not None:  # else it cannot launch anything
        importlib.import_module("torch")  # first, because what follows its import needs some of the same modules
        importlib.import_module(f"{__name__}.on_the_cpu").install(emulation)
