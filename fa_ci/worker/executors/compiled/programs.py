"""A compiled kernel as the runtime runs it. It is plain data, so that it can be cached."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from fa_ci.worker.executors import building
from fa_ci.worker.executors.compiled import apart, translation
from fa_ci.worker.executors.compiled.locations import Locations
from fa_ci.worker.tracebacks.places import Place


@dataclass(frozen=True)
class Generated:
    """What Triton's compiler has made of a kernel."""

    llvm_ir: str
    waves: int
    lanes: int
    shared_bytes: int


@dataclass(frozen=True, eq=False)
class Program:
    library: bytes  # for the host. It is empty if the kernel does not fit its GPU
    digest: str  # of the library
    waves: int
    lanes: int
    shared_bytes: int
    parameters: list[str]  # their types in LLVM
    # By site.
    operations: list[str]
    places: list[Place | None]

    @classmethod
    def that_does_not_fit(cls, generated: Generated) -> Program:
        return cls(b"", "", generated.waves, generated.lanes, generated.shared_bytes, [], [], [])


def build(
    generated: Generated, instruction_set: str, choose_place: Callable[[Iterable[tuple[str, int]]], Place | None]
) -> Program:
    """`choose_place` gets a file and a line, and then those of each call that led to it."""
    translated, locations = (
        translation.translate(generated.llvm_ir, instruction_set),
        Locations(generated.llvm_ir),
    )
    library = building.link(apart.compile_for_the_host(translated.text))
    place_of = functools.cache(lambda location: choose_place(locations.lines_of(location)))
    return Program(
        library=library,
        digest=hashlib.sha256(library).hexdigest(),
        waves=generated.waves,
        lanes=generated.lanes,
        shared_bytes=generated.shared_bytes,
        parameters=translated.parameters,
        operations=[each.operation for each in translated.sites],
        places=[place_of(each.location) for each in translated.sites],
    )
