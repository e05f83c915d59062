"""Finds faults of memory and of launches while kernels are emulated. The executor makes the checks inside a launch.

    watching           starts and ends each launch, and installs all the rest
    faults             words what the executor reports: strays, races, missing barriers and unwritten memory
    offsets            32-bit offsets that large tensors will wrap
    poison             marks the memory that nothing has written
    suspects           follows what kernels compute from it, until that reaches a result
    torch_calls        what the package does with tensors between launches
    unwritten_tensors  follows unwritten memory through those calls
    autotuning         tries the other configurations of an autotuner, from `snapshots` of the memory
    agreement          compares what they leave, by `judging` each against the exact result
    compiled           runs the code that Triton generates beside the source, to find the compiler's faults
    on_a_gpu           names each launch for compute-sanitizer, which takes the place of all that on a GPU
    reporting          tells the host

`launch_limits` and `recompiles` need no values, so they also work where kernels are only compiled.
"""

import importlib
import importlib.util
from types import ModuleType

from fa_ci.records.targets import Emulation


def install(triton: ModuleType, emulation: Emulation) -> None:
    if importlib.util.find_spec("triton.runtime") is not None:  # else it cannot launch anything
        importlib.import_module(f"{__name__}.watching").install(emulation)
