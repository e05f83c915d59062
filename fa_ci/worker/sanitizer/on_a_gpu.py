"""Under compute-sanitizer, tells the host of each launch, so that its reports can name the argument and the test."""

import os
from typing import Any

from fa_ci.records.events import LaunchedOnGpu
from fa_ci.records.findings import Layout
from fa_ci.records.messages import emit
from fa_ci.records.variables import GPU_LOGS_VARIABLE, TEST_VARIABLE
from fa_ci.worker.launches import handlers
from fa_ci.worker.tracebacks import places


def install() -> None:
    launch = handlers.current.launch

    def tell_and_run(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        if not kwargs.get("warmup"):
            emit(_describe(kernel, dict(zip(kernel.arg_names, args, strict=False)) | kwargs))
        return launch(kernel, *args, **kwargs)

    handlers.current.launch = tell_and_run


def _describe(kernel: Any, arguments: dict[str, Any]) -> LaunchedOnGpu:
    # A descriptor stands for its tensor.
    values = {
        name: each if hasattr(each, "data_ptr") else getattr(each, "base", None) for name, each in arguments.items()
    }
    return LaunchedOnGpu(
        kernel=kernel.__name__,
        file=places.short_path(kernel.fn.__code__.co_filename),
        test=os.environ.get(TEST_VARIABLE, ""),
        log_size=sum(log.stat().st_size for log in os.scandir(os.environ[GPU_LOGS_VARIABLE])),
        tensors=[Layout.of(name, each) for name, each in values.items() if hasattr(each, "untyped_storage")],
    )
