"""Signs of life, in memory that a worker shares with the process that watches it. They tell a slow test from a hang."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager

CALLS = 0  # of torch and of kernels, so far
DEPTH = 1  # how many of them are under way
IS_STUCK = 2  # one program of a kernel with a `while` loop keeps running
IS_IN_AN_EXTRA = 3  # such as compiling a kernel to check that. The time of it is not the test's


def new() -> memoryview:
    return memoryview(mmap.mmap(-1, 4 * 8)).cast("q")


signs = new()


class _Call:
    def __enter__(self) -> None:
        signs[CALLS] += 1
        signs[DEPTH] += 1

    def __exit__(self, *_: object) -> None:
        signs[DEPTH] -= 1


call = _Call()


@contextmanager
def extra() -> Iterator[None]:
    signs[IS_IN_AN_EXTRA] += 1
    try:
        yield
    finally:
        signs[IS_IN_AN_EXTRA] -= 1


def note_a_pause(*, is_stuck: bool) -> None:
    signs[IS_STUCK] = is_stuck
