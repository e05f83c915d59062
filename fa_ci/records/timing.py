"""What the host asks of a microbenchmark process, and what that replies."""

from dataclasses import dataclass, field
from typing import Literal

from fa_ci.records.messages import Message
from fa_ci.records.problems import Problem

OWN = "own"  # the name of the package's back end


@dataclass
class ListPeers(Message):
    """Asks which other back ends this machine has."""


@dataclass
class Peers(Message):
    """The reply to `ListPeers`."""

    names: list[str]


@dataclass
class Prepare(Message):
    """Asks to check a back end's results on a case, and to warm it up."""

    problem: Problem
    backend: str

    def __post_init__(self) -> None:
        if isinstance(self.problem, dict):  # as it comes from JSON
            self.problem = Problem(**self.problem)


@dataclass
class Ready(Message):
    """The reply to `Prepare`. Its maps are by direction."""

    seconds: dict[str, float]  # of one call
    memory: dict[str, int | None]
    kernels: dict[str, list[str]] = field(default_factory=dict)  # the Triton kernels that a call launches


@dataclass
class Time(Message):
    """Asks to time back ends that are ready, in turns."""

    direction: str
    backends: list[str]
    rounds: int
    back_to_back: int = 0  # the calls that the wall clock times in one go; 0 times the GPU alone


@dataclass
class Samples(Message):
    """The reply to `Time`."""

    seconds: dict[str, list[float]]  # by back end


@dataclass
class Refusal(Message):
    """The reply to a request that could not be met."""

    status: Literal["unsupported", "wrong", "error"]
    message: str
    process_died: bool = False


@dataclass
class End(Message):
    """Asks the process to exit."""
