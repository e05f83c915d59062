"""The end of a test whose process has died or has been killed."""

import re

from fa_ci.records.events import Finished
from fa_ci.records.ownership import is_the_packages_file
from fa_ci.records.result import Evidence


def ending(test: str, seconds: float, cause: str, output: str, root: str, *, is_late: bool) -> Finished:
    """`output` is the last that the process wrote, and `root` the folder of the source."""
    stack = _last_words(output)
    source, function = _own_line(stack, root)
    return Finished(
        id=test,
        status="timeout" if is_late else "crashed",
        seconds=seconds,
        message=f"{cause}\n\n{stack}",
        source=source,
        evidence=[Evidence(function=function)] if function and not is_late else [],  # a deadline comes anywhere
    )


def _last_words(output: str) -> str:
    """Return Python's dump of the stack, innermost call first, if there is one."""
    start = max(output.rfind("Fatal Python error"), output.rfind("Timeout ("))
    return output[start:][:3000] if start >= 0 else output[-1500:]


def _own_line(stack: str, root: str) -> tuple[str, str]:
    """Find the package's innermost line in Python's dump of the stack, and its function."""
    for file, line, function in re.findall(r'File "(/[^"]+)", line (\d+)(?: in (\S+))?', stack):
        if is_the_packages_file(file):
            return f"{file.rpartition('-packages/')[2].removeprefix(f'{root}/')}:{line}", function
    return "", ""
