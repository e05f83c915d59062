"""Runs a program on copies of a launch's storages. This is Python's side of `native/runtime.h`."""

from __future__ import annotations

import ctypes
import enum
import math
import mmap
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from fa_ci.worker.executors.building import words
from fa_ci.worker.executors.compiled import apart
from fa_ci.worker.executors.compiled.programs import Program
from fa_ci.worker.executors.compiled.translation import ENTRY
from fa_ci.worker.executors.memory import NUMBER_SHIFT
from fa_ci.worker.executors.reports import Cause, Interruption, RaceKind, Report, SharedMemoryRace, program_id

_MOST_RACES = 16
_MOST_SCRATCH_POINTERS = 2  # that Triton adds after a kernel's own parameters, and that AMD's kernels do not use


class _Ending(enum.IntEnum):
    FINISHED = 0
    UNKNOWN_INSTRUCTION = 1
    TRAPPED = 2
    STRAY_READ = 3
    STRAY_WRITE = 4
    OUT_OF_MEMORY = 5


class Race(ctypes.Structure):
    _fields_ = words("kind site other_site program wave other_wave")


class Region(ctypes.Structure):
    _fields_ = words("address size offset is_written")


class Launch(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_int64 * 3),
        *words("waves lanes shared_bytes is_reversed region_count sample_count program ending site"),
        *words("site_of_division_by_zero race_count"),
        ("races", Race * _MOST_RACES),
    )


def run(
    program: Program,
    grid: Sequence[int],
    values: Sequence[float],
    storages: Mapping[int, Any],
    *,
    seconds: float,
    sample: Sequence[int] = (),
    is_reversed: bool = False,
) -> tuple[Report, dict[int, bytes]]:
    """`storages` gives their bytes by their addresses, and stays as it is. Return a report and those that it wrote."""
    if not 0 <= len(program.parameters) - len(values) <= _MOST_SCRATCH_POINTERS:
        return _gap("arguments that Triton passes in another way"), {}
    launch = Launch(
        tuple(grid), program.waves, program.lanes, program.shared_bytes, is_reversed, len(storages), len(sample)
    )
    rest = struct.pack(f"{len(sample)}q", *sample) + _packed(program.parameters, values)
    regions, end = _laid_out(storages, ctypes.sizeof(Launch) + len(storages) * ctypes.sizeof(Region) + len(rest))
    head = b"".join([bytes(launch), *map(bytes, regions), rest])
    try:
        with apart.helper() as helper:
            memory = helper.memory(end)
            memory[: len(head)] = head
            for region in regions:
                memory[region.offset : region.offset + region.size] = storages[region.address]
            helper.run(program.digest, program.library, ENTRY, seconds)
            return _report(program, Launch.from_buffer_copy(memory)), _written(memory, len(regions))
    except apart.OutOfTimeError:
        return _gap(f"compiled code that has not ended after {seconds:.0f} s"), {}
    except (apart.HelperError, OSError) as error:
        return _gap(f"compiled code that crashes on the host with {error}"), {}


def _gap(subject: str) -> Report:
    return Report(interruption=Interruption(Cause.GAP, None, subject))


def _packed(kinds: Sequence[str], values: Sequence[float]) -> bytes:
    def packed(kind: str, value: float) -> bytes:
        if kind in ("half", "bfloat", "float", "double"):
            return struct.pack("d", value)
        return struct.pack("Q", int(value) % (1 << (NUMBER_SHIFT if kind.startswith("ptr") else 64)))

    return b"".join(map(packed, kinds, [*values, *[0] * _MOST_SCRATCH_POINTERS]))


def _laid_out(storages: Mapping[int, Any], start: int) -> tuple[list[Region], int]:
    """A copy is aligned as its storage is."""
    regions, end = [], start
    for address, contents in storages.items():
        offset = math.ceil(end / 256) * 256 + address % 256
        regions.append(Region(address, len(contents), offset))
        end = offset + len(contents)
    return regions, end


def _written(memory: mmap.mmap, count: int) -> dict[int, bytes]:
    regions = (Region * count).from_buffer_copy(memory, ctypes.sizeof(Launch))
    return {each.address: memory[each.offset : each.offset + each.size] for each in regions if each.is_written}


def _report(program: Program, launch: Launch) -> Report:
    places = program.places
    races = [
        SharedMemoryRace(
            kind=RaceKind(each.kind),
            program=program_id(each.program, launch.grid[:]),
            wave=each.wave,
            place=places[each.site],
            other_wave=each.other_wave,
            other_place=places[each.other_site],
        )
        for each in launch.races[: launch.race_count]
    ]
    ending, interruption = _Ending(launch.ending), None
    if ending is not _Ending.FINISHED:
        cause, subject = {
            _Ending.UNKNOWN_INSTRUCTION: (Cause.GAP, program.operations[launch.site]),
            _Ending.OUT_OF_MEMORY: (Cause.GAP, "more work-items than this machine has room for"),
            _Ending.TRAPPED: (Cause.ASSERTION, ""),
            _Ending.STRAY_READ: (Cause.ILLEGAL_ACCESS, "read"),
            _Ending.STRAY_WRITE: (Cause.ILLEGAL_ACCESS, "write"),
        }[ending]
        interruption = Interruption(cause, places[launch.site], subject)
    division = places[launch.site_of_division_by_zero]
    return Report(shared_memory_races=races, division_by_zero=division, interruption=interruption)
