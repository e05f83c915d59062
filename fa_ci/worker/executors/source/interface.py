"""Python's side of `native/machine.h` and `native/memory.h`."""

from __future__ import annotations

import ctypes
import enum
import functools
from pathlib import Path

from fa_ci.worker.executors import building
from fa_ci.worker.executors.building import words

SOURCES = Path(__file__).with_name("native")

OPERANDS, OPTIONS = 6, 4
# An instruction is a row of 64-bit words. These are the positions of those that Python reads or fills in later.
RUN, FOLLOW, FIRST_LANES, COLUMNS, PLACE, FIRST_OPTION = 0, 1, 2, 8, 25, 26
INSTRUCTION_WORDS = FIRST_OPTION + OPTIONS
MOST_ORIGINS = 256


class Stop(enum.IntEnum):
    FINISHED = 1
    PAUSED = 2
    HOST_CALL = 3
    NEEDS_TABLES = 4
    ILLEGAL_ACCESS = 5
    WAITS_FOREVER = 6
    OUT_OF_MEMORY = 7


class Flag(enum.IntFlag):
    NONE = 0
    HAS_WIDE_OFFSETS = 1
    IS_FLOAT = 2
    IS_BF16 = 4
    IS_ORDERING = 8
    WAITS = 16
    POLLS = 32


class Update(enum.IntEnum):
    AND = 0
    OR = 1
    XOR = 2
    ADD = 3
    MAXIMUM = 4
    MINIMUM = 5
    UNSIGNED_MAXIMUM = 6
    UNSIGNED_MINIMUM = 7
    FLOAT_ADD = 8
    FLOAT_MAXIMUM = 9
    FLOAT_MINIMUM = 10
    EXCHANGE = 11
    COMPARE_AND_SWAP = 12


class Argument(ctypes.Structure):
    _fields_ = words(
        "start size whole_start whole_size allocation is_addressed is_watched may_hold_poison suspect "
        "is_read is_written is_updated is_suspect_read"
    )


class Fact(ctypes.Structure):
    _fields_ = words(
        "kind place argument origin program programs latest_program deed offset size lowest highest "
        "other_program other_place other_deed"
    )


class Launch(ctypes.Structure):
    _fields_ = (
        *words("code axes narrow wide taint lanes"),
        ("grid", ctypes.c_int64 * 3),
        *words("next_program end_of_programs"),
        *words("arguments argument_count has_tables sanitizes can_order observed origin_count"),
        *words("program stopped_at work has_reached_unknown_memory"),
        ("facts", ctypes.POINTER(Fact)),
        *words("fact_count"),
    )


@functools.cache
def library() -> ctypes.CDLL:
    native = ctypes.CDLL(str(building.library_of(SOURCES)))
    native.start_launch.argtypes, native.start_launch.restype = [ctypes.POINTER(Launch)], ctypes.c_void_p
    native.resume_launch.argtypes = native.end_launch.argtypes = [ctypes.c_void_p]
    native.end_launch.restype = None
    return native


@functools.cache
def address_of(function: str) -> int:
    return ctypes.cast(library()[function], ctypes.c_void_p).value or 0 if function else 0
