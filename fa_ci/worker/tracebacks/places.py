"""Finds the package's own line in a stack that also holds the frames of torch, Triton, pytest and fa-ci."""

import linecache
import os
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from fa_ci.records.ownership import is_the_packages


@dataclass(frozen=True)
class Place:
    file: str
    line: int

    def __str__(self) -> str:
        return f"{short_path(self.file)}:{self.line}"

    @property
    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip()


def short_path(file: str) -> str:
    """Return the path from the site-packages or the working folder that holds the file."""
    path = os.path.abspath(file)
    roots = [root for root in (os.getcwd(), *sys.path) if root and path.startswith(os.path.join(root, ""))]
    if not roots:
        return path
    root = next((root for root in roots if root.endswith("-packages")), roots[0])
    return os.path.relpath(path, root)


def of_caller() -> Place | None:
    """Return the package's line that led to the current call."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not is_the_packages(frame):
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno) if frame else None


def of_definition(kernel: Any) -> Place:
    code = kernel.fn.__code__
    return getattr(kernel, "fa_ci_place", None) or Place(code.co_filename, code.co_firstlineno)  # Inductor's have one


def note(error: BaseException, place: Place) -> None:
    """Name an error's line where its traceback does not show it."""
    vars(error)["fa_ci_place"] = place


def of_error(error: BaseException) -> Place | None:
    """Return the package's line that is nearest to where `error` was raised."""
    stack = reversed(list(traceback.walk_tb(error.__traceback__)))
    return vars(error).get("fa_ci_place") or _first_of_package(stack)


def _first_of_package(stack: Iterable[tuple[FrameType, int]]) -> Place | None:
    for frame, line in stack:
        if is_the_packages(frame):
            return Place(frame.f_code.co_filename, line)
    return None


def chain(error: BaseException) -> list[BaseException]:
    """Return `error` and the errors that it was raised from, outermost first."""
    errors = [error]
    while (cause := errors[-1].__cause__) is not None and cause not in errors:
        errors.append(cause)
    return errors
