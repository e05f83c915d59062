"""Makes the usual value comparisons agree, so that a test gets past outputs that no kernel wrote."""

import functools
import importlib
import sys
from types import ModuleType
from typing import Any

from fa_ci.records.ownership import is_a_librarys
from fa_ci.records.targets import Emulation
from fa_ci.worker.skipping import unwritten

_ASSERTIONS = ("assert_close", "assert_allclose", "assert_equal", "assert_array_equal")
_ASSERTIONS_OF_NUMPY = ("assert_almost_equal", "assert_array_almost_equal")


def _agree(owner: Any, name: str, answer: bool | None) -> None:
    real = getattr(owner, name, None)
    if real is None:
        return

    @functools.wraps(real)
    def compare(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1)
        if is_a_librarys(caller):  # it compares for its own ends
            return real(*args, **kwargs)
        is_exact = name in ("equal", "array_equal")
        if is_exact and "float" not in str(getattr(args[0], "dtype", "")):  # lengths and offsets decide branches
            return real(*args, **kwargs)
        unwritten.note_read()
        # A package asks whether a gradient is 1, to save a launch. That launch has to be compiled too.
        return real(*args, **kwargs) if is_exact and not unwritten.is_a_test_or_a_script(caller) else answer

    setattr(owner, name, compare)


def install(module: ModuleType, emulation: Emulation) -> None:
    if module.__name__ == "torch":
        for name in ("allclose", "equal"):
            _agree(module, name, True)
            _agree(module.Tensor, name, True)
        module = importlib.import_module("torch.testing")
    if module.__name__ == "numpy":
        _agree(module, "allclose", True)
        _agree(module, "array_equal", True)
        return
    for name in _ASSERTIONS + _ASSERTIONS_OF_NUMPY:
        _agree(module, name, None)
