"""Keeps a child that is given an environment of its own under emulation. Else it would see no GPU, and skip."""

from __future__ import annotations

import functools
import inspect
import os
from types import ModuleType
from typing import Any

from fa_ci.records import variables

_HANDED_ON = (
    *(variables.EVENTS_VARIABLE, variables.WORKER_VARIABLE, variables.EMULATION_VARIABLE, "FA_CI_GAP_LOG"),
    *(variables.TEST_VARIABLE, variables.EMULATED_VARIABLE, variables.EXECUTOR_CACHE_VARIABLE),
    *("TRITON_INTERPRET", "TRITON_CACHE_DIR", "CUDA_VISIBLE_DEVICES"),
)


def install(subprocess: ModuleType) -> None:
    start = subprocess.Popen.__init__
    signature = inspect.signature(start)

    @functools.wraps(start)
    def start_with_ours(*args: Any, **kwargs: Any) -> None:
        call = signature.bind(*args, **kwargs)
        env = call.arguments.get("env")
        if env is not None and variables.EMULATION_VARIABLE not in env:
            call.arguments["env"] = {**env, **{name: os.environ[name] for name in _HANDED_ON if name in os.environ}}
            path = [os.environ.get("PYTHONPATH"), env.get("PYTHONPATH")]
            call.arguments["env"]["PYTHONPATH"] = os.pathsep.join(str(each) for each in path if each)
        start(*call.args, **call.kwargs)

    subprocess.Popen.__init__ = start_with_ours
