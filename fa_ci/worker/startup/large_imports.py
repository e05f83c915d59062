"""Keeps the garbage collector away from the libraries that every process imports.

They make a million objects that live for good. Searching these for cycles again and again takes a third of the time of
their import, and as long again when the process ends.
"""

import contextlib
import gc
from collections.abc import Iterator

from fa_ci.worker.startup.hooks import around_import

# These are often first imported in the middle of a test, when freezing would keep its garbage for good.
_IMPORTED_LATE = ("sympy", "torch._dynamo", "torch._inductor.compile_fx", "triton")


@contextlib.contextmanager
def _without_collections(*, freezes: bool) -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if freezes:
            gc.freeze()
        if was_enabled:
            gc.enable()


def install() -> None:
    around_import("torch", lambda: _without_collections(freezes=True))
    for name in _IMPORTED_LATE:
        around_import(name, lambda: _without_collections(freezes=False))
