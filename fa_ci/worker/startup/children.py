"""Keeps a child that is given an environment of its own under emulation. Else it would see no GPU, and skip.

A child that gets past this, as after `env -i`, is named by `escapes`.
"""

import functools
import inspect
import os
from types import ModuleType
from typing import Any

from fa_ci.records import variables

_HANDED_ON = (
    *(variables.EVENTS_VARIABLE, variables.WORKER_VARIABLE, variables.EMULATION_VARIABLE),
    *(variables.TEST_VARIABLE, variables.EMULATED_VARIABLE, variables.EXECUTOR_CACHE_VARIABLE),
    *(variables.GAP_LOG_VARIABLE, variables.LLVMLITE_VARIABLE),
    *("TRITON_INTERPRET", "TRITON_CACHE_DIR", "CUDA_VISIBLE_DEVICES"),
)


def install(subprocess: ModuleType) -> None:
    start = subprocess.Popen.__init__
    signature = inspect.signature(start)

    @functools.wraps(start)
    def start_with_ours(*args: Any, **kwargs: Any) -> None:
        call = signature.bind(*args, **kwargs)
        env = os.environ if call.arguments.get("env") is None else call.arguments["env"]
        if variables.EMULATION_VARIABLE not in env:
            ours = {name: value for name in _HANDED_ON if (value := variables.value_of(name)) is not None}
            path = dict.fromkeys([variables.value_of("PYTHONPATH"), env.get("PYTHONPATH")])
            call.arguments["env"] = {**env, **ours, "PYTHONPATH": os.pathsep.join(str(each) for each in path if each)}
        start(*call.args, **call.kwargs)

    subprocess.Popen.__init__ = start_with_ours
