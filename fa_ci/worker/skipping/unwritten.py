"""Tells which failed assertions are about values that skipped launches never wrote.

While kernels are only compiled, their outputs hold garbage. An assertion counts as one about such values if the
function that makes it has read a tensor's values, itself or through a call, since a launch was first skipped.
Others, such as a package's checks of its arguments, fail on a GPU too.
"""

import linecache
import re
import sys
import traceback
from dataclasses import dataclass, field
from types import CodeType, FrameType

from fa_ci.records.ownership import is_the_packages

_ABOUT_LAYOUT = re.compile(r"\.(shape|dtype|device|ndim|size|stride|is_contiguous)\b|isinstance\(|\bis (not )?None")
_COMPARING_HELPER = re.compile(r"assert|close|compar")


@dataclass
class _State:
    skipped_launches: int = 0
    # The line of each running function's last read. Holding the frames themselves would keep their tensors alive.
    reads: dict[tuple[int, CodeType], int] = field(default_factory=dict)


_state = _State()


def note_launch() -> None:
    _state.skipped_launches += 1


def skipped_launches() -> int:
    return _state.skipped_launches


def note_read() -> None:
    if _state.skipped_launches:
        for frame, line in traceback.walk_stack(sys._getframe(1)):
            _state.reads[id(frame), frame.f_code] = line


def may_have_been_read() -> bool:
    return bool(_state.reads)


def forget_reads() -> None:
    _state.reads.clear()


def explains(error: BaseException) -> bool:
    """Say whether `error` is a failed assertion about values."""
    if not isinstance(error, AssertionError) and type(error).__name__ != "Failed":  # that of `pytest.fail`
        return False
    stack = list(traceback.walk_tb(error.__traceback__))
    if not stack:
        return False
    if callers := stack[0][0].f_back:
        stack[:0] = reversed(list(traceback.walk_stack(callers)))
    for frame, line in reversed(stack):
        if not is_the_packages(frame):
            continue
        line_of_read = _state.reads.get((id(frame), frame.f_code))
        if line_of_read == line:
            return True
        if _ABOUT_LAYOUT.search(linecache.getline(frame.f_code.co_filename, line)):
            return False
        if line_of_read is not None:
            return True
        if not _may_compare_for_its_caller(frame):
            return False
    return False


def is_a_test_or_a_script(frame: FrameType) -> bool:
    return _is_in_tests(frame) or frame.f_globals.get("__name__") == "__main__"


def _is_in_tests(frame: FrameType) -> bool:
    return "test" in str(frame.f_globals.get("__name__"))


def _may_compare_for_its_caller(frame: FrameType) -> bool:
    return _is_in_tests(frame) or bool(_COMPARING_HELPER.search(frame.f_code.co_name))
