"""What a launch has done, as plain facts."""

import enum
from dataclasses import dataclass, field

from fa_ci.worker.tracebacks.places import Place

ProgramId = tuple[int, int, int]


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


class Cause(enum.Enum):
    GAP = enum.auto()
    ASSERTION = enum.auto()
    ILLEGAL_ACCESS = enum.auto()


@dataclass(frozen=True)
class Interruption:
    """Why a launch ended before its last program did."""

    cause: Cause
    place: Place | None
    subject: str = ""  # the construct that cannot be emulated, or the assertion's message


@dataclass
class Report:
    facts: list[Fact] = field(default_factory=list)
    scaled_indices: list[ScaledIndex] = field(default_factory=list)
    # The numbers of regions. Those in one storage count together.
    read: set[int] = field(default_factory=set)
    written: set[int] = field(default_factory=set)
    updated: set[int] = field(default_factory=set)  # by an atomic
    read_since_poisoned: set[int] = field(default_factory=set)
    work: int = 0  # about as many as the lanes that it has computed; unlike its time, the same in every run
    blocks: tuple[int, ...] = ()  # those of the program that have run
    has_reached_unknown_memory: bool = False
    interruption: Interruption | None = None
