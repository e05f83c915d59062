"""Tells an error that was raised on purpose from one that an operation of torch ran into."""

import dis
import importlib.machinery
import re
import traceback
from types import FrameType, TracebackType
from typing import Any

from fa_ci.records.ownership import is_the_packages
from fa_ci.worker.tracebacks import statements


def is_on_purpose(error: BaseException) -> bool:
    """Say whether a `raise` or an `assert` made it, or a check in one of the package's compiled extensions."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or _is_a_raise(last):
        return True
    own = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if is_the_packages(frame)]
    calls_an_operator = last.tb_frame.f_globals.get("__name__") == "torch._ops"
    return calls_an_operator or (bool(own) and _calls_an_extension(*own[-1]))


def _is_a_raise(step: TracebackType) -> bool:
    return dis.opname[step.tb_frame.f_code.co_code[step.tb_lasti]] in ("RAISE_VARARGS", "RERAISE")


def _calls_an_extension(frame: FrameType, line: int) -> bool:
    statement = statements.at(frame.f_code.co_filename, line)
    variables = {**frame.f_globals, **frame.f_locals}
    return any(_is_compiled(variables.get(name)) for name in re.findall(r"\w+", statement.text if statement else ""))


def _is_compiled(value: Any) -> bool:
    """Say whether it is an extension module, or a function of one that is not torch's."""
    if type(value).__name__ == "builtin_function_or_method":
        return str(value.__module__).partition(".")[0] not in ("torch", "builtins", "math", "None")
    loader = vars(value).get("__loader__") if type(value).__name__ == "module" else None
    return isinstance(loader, importlib.machinery.ExtensionFileLoader) and value.__name__ != "math"
