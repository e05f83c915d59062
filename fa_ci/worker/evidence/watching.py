"""Remembers the operands of a comparison that says no, as in `assert is_right()`. They are gone when the test fails.

Only a test that has failed before is watched, so that no other can be harmed by the patches.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

_COMPARISONS = {"torch": ("allclose", "equal"), "numpy": ("allclose", "array_equal")}

last_unequal: list[Any] = []


@contextlib.contextmanager
def comparisons() -> Iterator[None]:
    with contextlib.ExitStack() as patches:
        for library in _COMPARISONS.keys() & sys.modules.keys():
            module = sys.modules[library]
            for owner in (module, module.Tensor) if library == "torch" else (module,):
                for name in _COMPARISONS[library]:
                    patches.enter_context(mock.patch.object(owner, name, _watched(getattr(owner, name))))
        patches.callback(last_unequal.clear)
        yield


def _watched(compare: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(compare)
    def compare_and_remember(*args: Any, **kwargs: Any) -> Any:
        are_equal = compare(*args, **kwargs)
        if are_equal is False and len(args) > 1:
            last_unequal[:] = args[:2]
        return are_equal

    return compare_and_remember
