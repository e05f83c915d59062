"""Whose code is whose. The package's code is all that is neither a library's nor fa-ci's."""

import functools
import os
import re
import sys
from types import FrameType

FRAMEWORKS = ("torch", "triton")
_TOOLS = ("cutlass", "numpy", "scipy", "pandas", "matplotlib", "pytest", "_pytest", "pluggy", "xdist", "execnet")
_LIBRARIES = {*FRAMEWORKS, *_TOOLS, *sys.stdlib_module_names}
_WORKER = os.path.join("", "fa_ci", "worker", "")


def _library_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_outside_torch(frame: FrameType) -> bool:
    """Such code is shown the emulated GPU. torch and Triton get the truth, or they would reach for a driver."""
    return _library_of(frame) not in FRAMEWORKS


def is_a_librarys(frame: FrameType) -> bool:
    return _library_of(frame) in _LIBRARIES


def is_the_packages(frame: FrameType) -> bool:
    return not is_a_librarys(frame) and _could_be_the_packages(frame.f_code.co_filename)


def is_the_packages_file(file: str) -> bool:
    """Answer for a dump of the stack, which names files and no modules."""
    installed = re.match(r".*(?:-packages|/lib/python[\d.]+)/(\w+)", file)
    return not (installed and installed[1] in _LIBRARIES) and _could_be_the_packages(file)


@functools.cache
def _could_be_the_packages(file: str) -> bool:
    return not (_WORKER in file or file.startswith("<") or ".py:codegen(" in file)  # torch writes the last kind
