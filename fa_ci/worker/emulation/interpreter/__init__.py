"""Runs Triton kernels on the CPU, and gives the answers that the target GPU would.

Triton's front end turns each `tl.` call into calls of a builder. The compiler's builder writes instructions, and
the interpreter's computes with numpy. fa-ci keeps both of those, and corrects where the result is not the GPU's:

    launches     takes the place of a launch: arguments, options, the grid and the autotuner
    rewriting    rewrites a kernel's source where Python's meaning of it is not the compiler's
    statements   what the rewritten source calls
    language     connects `triton.language` to the builder
    builder      the operations, corrected: `arithmetic`, `dots`, `memory` and `libdevice`
    allocations  keeps accesses inside the allocation that their pointer came from
    reductions   reductions and scans
    floats       bf16, TF32 and the fp8 formats, which numpy lacks

This folder, `sanitizer`, `triton_driver` and `compilers.triton` hold all that fa-ci knows of Triton's
private interfaces.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
from types import ModuleType
from typing import Any

from fa_ci.records.targets import Emulation


def keep_jit_functions(jit_module: Any, emulation: Emulation) -> None:
    """Make `triton.jit` give what it gives on a GPU, although TRITON_INTERPRET is set.

    Packages look into a `JITFunction`, and the interpreter's own class lacks most of it.
    """

    @functools.wraps(jit_module.jit)
    def jit(fn: Any = None, **options: Any) -> Any:
        decorate = functools.partial(jit_module.JITFunction, **options)
        return decorate if fn is None else decorate(fn)

    jit_module.jit = jit


def install(triton: ModuleType, emulation: Emulation) -> None:
    if importlib.util.find_spec("triton.runtime") is not None:  # else it cannot launch anything
        importlib.import_module("torch")  # first, because what follows its import needs some of the same modules
        importlib.import_module(f"{__name__}.launches").install(emulation)
