"""What a launch has done, as plain facts."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field

from fa_ci.worker.tracebacks.places import Place

ProgramId = tuple[int, int, int]


def program_id(number: int, grid: Sequence[int]) -> ProgramId:
    """The first axis counts fastest, which is the order that a GPU starts programs in."""
    width, height, _ = grid
    return number % width, number // width % height, number // (width * height)


class Deed(enum.IntEnum):
    LOAD = 0
    STORE = 1
    ATOMIC = 2


class FactKind(enum.IntEnum):
    OUT_OF_BOUNDS = 0
    RACE = 1
    MISSING_BARRIER = 2
    POISON_LOADED = 3  # no fault yet, but the origin of what follows from it
    POISON_STORED = 4
    POISON_IN_NARROW_STORE = 5
    POISON_IN_ADDRESS = 6
    POISON_IN_STORE_MASK = 7
    POISON_IN_BRANCH = 8
    POISON_IN_LOOP = 9


@dataclass(frozen=True)
class Fact:
    """What happened at one line, to one region. The details are those of the first time."""

    kind: FactKind
    place: Place | None  # None for a line that is not the package's
    region: int
    origin: int  # of the poison
    program: ProgramId
    programs: int  # how many did the same
    deed: Deed
    offset: int  # in bytes from the region's start
    size: int  # of an element
    lowest: int  # of all the offsets
    highest: int
    other_program: ProgramId
    other_place: Place | None
    other_deed: Deed


@dataclass(frozen=True)
class ScaledIndex:
    """An index that grows with the input, times factors in 32 bits, which has been added to a pointer."""

    place: Place | None
    region: int
    index: str  # where it comes from
    strides: tuple[int, ...]  # the products of its last factors, of those that have an argument among them
    reach: int  # the largest value that it has had


class RaceKind(enum.IntEnum):
    READ_AND_WRITE = 0
    TWO_WRITES = 1
    OPEN_READ = 2  # it has passed a barrier that did not wait for it
    UNFINISHED_COPY = 3  # from global memory


@dataclass(frozen=True)
class SharedMemoryRace:
    """Two waves of a program have met at one byte. The other one has written it."""

    kind: RaceKind
    program: ProgramId
    wave: int
    place: Place | None
    other_wave: int
    other_place: Place | None


class Cause(enum.Enum):
    GAP = enum.auto()
    ASSERTION = enum.auto()
    ILLEGAL_ACCESS = enum.auto()


@dataclass(frozen=True)
class Interruption:
    """Why a launch ended before its last program did."""

    cause: Cause
    place: Place | None
    subject: str = ""  # the construct that cannot be emulated, the assertion's message, or "read" or "write"


@dataclass
class Report:
    facts: list[Fact] = field(default_factory=list)
    scaled_indices: list[ScaledIndex] = field(default_factory=list)
    shared_memory_races: list[SharedMemoryRace] = field(default_factory=list)
    division_by_zero: Place | None = None  # of integers, in compiled code
    # The numbers of regions. Those in one storage count together.
    read: set[int] = field(default_factory=set)
    written: set[int] = field(default_factory=set)
    updated: set[int] = field(default_factory=set)  # by an atomic
    read_since_poisoned: set[int] = field(default_factory=set)
    work: int = 0  # about as many as the lanes that it has computed; unlike its time, the same in every run
    blocks: tuple[int, ...] = ()  # those of the program that have run
    has_reached_unknown_memory: bool = False
    interruption: Interruption | None = None
