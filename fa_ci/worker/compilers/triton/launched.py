"""Names the Triton kernels that a call launches on a GPU, so that a benchmark says which of a package's paths ran."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock


@contextlib.contextmanager
def names() -> Iterator[list[str]]:
    """Listen through Triton's hook for profilers, which also tells a package not to go around Triton's launcher."""
    found: list[str] = []
    knobs, compiler = sys.modules.get("triton.knobs"), sys.modules.get("triton.compiler.compiler")
    holder = knobs.runtime if knobs else getattr(compiler, "CompiledKernel", None)  # it moved in Triton 3.4
    if not hasattr(holder, "launch_enter_hook"):
        yield found
        return

    def note(launch: Any) -> None:
        if launch.data["name"] not in found:
            found.append(launch.data["name"])

    with mock.patch.object(holder, "launch_enter_hook", note):
        yield found
