"""A kernel as the machine runs it. It is plain data, so that it can be cached."""

import enum
from dataclasses import dataclass
from typing import Any

from fa_ci.worker.executors.source.tiles import Kind, Shape
from fa_ci.worker.tracebacks.places import Place

Array = Any


class Errand(enum.Enum):
    REFUSE = enum.auto()
    FAIL_ASSERTION = enum.auto()
    PRINT = enum.auto()
    CALL_LIBDEVICE = enum.auto()


@dataclass(frozen=True)
class HostCall:
    """What Python does for an instruction."""

    errand: Errand
    subject: str  # the gap, the message, the prefix or the function
    types: tuple[str, ...] = ()  # numpy's, for the lanes of the result and of each operand
    shape: Shape = ()
    in_hexadecimal: bool = False


@dataclass(frozen=True)
class Factor:
    observation: int
    is_argument: bool


@dataclass(frozen=True)
class Term:
    """An index that grows with the input, and what it has been multiplied by in 32 bits."""

    index: str
    factors: tuple[Factor, ...] = ()
    reach: int = 0  # the observation of the last product


@dataclass(frozen=True)
class IndexUse:
    place: int
    pointer: int  # the observation of its region
    terms: tuple[Term, ...]


@dataclass(frozen=True, eq=False)
class Program:
    functions: list[str]  # the instructions name theirs by its position here, where "" stands for none
    instructions: Array
    axes: Array
    lanes: int
    narrow_constants: tuple[Array, Array]  # their lanes and their bits
    wide_constants: tuple[Array, Array]
    counting: slice  # the lanes that hold 0, 1, 2, ...
    parameters: list[tuple[int, Kind]]  # the lane of each number that a launch passes
    written: frozenset[int] | None  # the parameters that it may write through, or None if that can be any
    places: list[Place | None]
    blocks: dict[int, tuple[int, ...]]  # the places of each, by the observation that says whether it has run
    host_calls: list[HostCall]
    index_uses: list[IndexUse]
    observation_count: int
    can_order: bool  # it has an atomic or a volatile load that it could wait on
    can_loop_forever: bool
    makes_descriptors: bool
    is_doubtful: bool  # the compiler may refuse it
