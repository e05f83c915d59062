"""The one patch of Triton's launches and of its autotuner. Whatever takes them over sets one of these handlers.

A handler has the signature of the method that it stands for. To act around another, keep that one and call it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction


@dataclass
class Handlers:
    launch: Callable[..., Any]  # a kernel, with one choice of constants
    tune: Callable[..., Any]  # a launch of an autotuned kernel
    time: Callable[..., Any]  # one of its configurations


TRITONS_OWN = Handlers(launch=JITFunction.run, tune=Autotuner.run, time=Autotuner._bench)
current = replace(TRITONS_OWN)

JITFunction.run = lambda *args, **kwargs: current.launch(*args, **kwargs)
Autotuner.run = lambda *args, **kwargs: current.tune(*args, **kwargs)
Autotuner._bench = lambda *args, **kwargs: current.time(*args, **kwargs)
