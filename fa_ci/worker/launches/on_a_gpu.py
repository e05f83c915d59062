"""Notes which kernels a test launches on a real GPU."""

import importlib
import importlib.util
from typing import Any

from fa_ci.worker import reach


def install() -> None:
    if importlib.util.find_spec("triton.runtime") is None:  # it cannot launch anything
        return
    handlers = importlib.import_module("fa_ci.worker.launches.handlers")
    launch = handlers.current.launch

    def note_and_launch(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("warmup"):
            return launch(kernel, *args, **kwargs)
        reach.note_a_launch(kernel)
        compiled = launch(kernel, *args, **kwargs)
        reach.note_a_run(kernel, str(getattr(compiled, "hash", ""))[:8])
        return compiled

    handlers.current.launch = note_and_launch
