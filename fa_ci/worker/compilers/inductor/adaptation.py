"""Says so when this release of torch cannot be adapted. That matters only once the program compiles something."""

import functools
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from fa_ci.records.events import Unseen, WorkerFault
from fa_ci.records.messages import emit
from fa_ci.worker.device import cuda
from fa_ci.worker.tracebacks import places

_faults: list[str] = []


def _version() -> str:
    return str(sys.modules["torch"].__version__)


@contextmanager
def attempt(module: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        _faults.append(f"fa-ci cannot adapt {module} of torch {_version()}:\n{traceback.format_exc()}")
        if module.endswith("compile_fx"):  # then nothing of fa-ci's would notice a compilation
            require()


def require() -> None:
    if _faults:
        emit(WorkerFault(_faults[0]))
        raise RuntimeError(_faults[0])


def unseen(why: str, *, is_harmless: bool = False) -> None:
    place = places.of_caller()
    _tell_once(f"the compiled region at {place}" if place else "a compiled region", why, is_harmless)


@functools.cache
def _tell_once(region: str, why: str, is_harmless: bool) -> None:
    emit(Unseen(region, why, is_harmless))


def tell_of_each_region(compile_fx: ModuleType) -> None:
    """Leave Inductor to write code for the CPU, and say that the GPU's kernels were not seen."""
    compile_graph = compile_fx.compile_fx

    @functools.wraps(compile_graph)
    def compile_and_tell(*args: Any, **kwargs: Any) -> Any:
        first = ".".join(map(str, cuda.FIRST_WITH_INDUCTOR))
        unseen(f"fa-ci sees Inductor's kernels from torch {first} on, and this is {_version()}")
        return compile_graph(*args, **kwargs)

    vars(compile_fx)["compile_fx"] = compile_and_tell
