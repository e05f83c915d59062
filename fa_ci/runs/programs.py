"""The command that a user puts after `--`."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence

from fa_ci.errors import UsageError


def require(argv: Sequence[str]) -> None:
    if shutil.which(argv[0]) is None and argv[0] != "python":
        raise UsageError(f"'{argv[0]}' is no command. Put the program after `--`, as in: -- python train.py")


def title(argv: Sequence[str]) -> str:
    return shlex.join(argv).partition("\n")[0][:80]


def python_of(program: str) -> str | None:
    """Return the Python that `program` is or starts with, else the one on PATH."""
    path = shutil.which(program)
    if path and re.fullmatch(r"python[\d.]*", os.path.basename(path)):
        return os.path.abspath(path) if program != "python" or "FA_CI_PYTHON" not in os.environ else None
    if path and "FA_CI_PYTHON" not in os.environ:
        with open(path, "rb") as file:
            shebang = re.match(rb"#!\s*(/\S*/python[\d.]*)\s", file.readline(1024))
        return os.fsdecode(shebang[1]) if shebang else None
    return None
