"""Names the Triton kernels that a call launches on a GPU, so that a benchmark says which of a package's paths ran."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock


@contextlib.contextmanager
def names() -> Iterator[list[str]]:
    """Every launch asks its compiled kernel for metadata, also one that goes around `JITFunction`."""
    found: list[str] = []
    kind = getattr(sys.modules.get("triton.compiler.compiler"), "CompiledKernel", None)
    if kind is None or not hasattr(kind, "launch_metadata"):
        yield found
        return
    original = kind.launch_metadata

    def noting(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        if kernel.name not in found:
            found.append(kernel.name)
        return original(kernel, *args, **kwargs)

    with mock.patch.object(kind, "launch_metadata", noting):
        yield found
