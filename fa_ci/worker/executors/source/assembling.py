"""Drops the instructions that nothing needs, gives the registers their lanes, and encodes the rest."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fa_ci.worker.executors.source.code import Instruction
from fa_ci.worker.executors.source.interface import INSTRUCTION_WORDS, OPERANDS, OPTIONS
from fa_ci.worker.executors.source.programs import Array
from fa_ci.worker.executors.source.tiles import Axis, Register

_ALIGNMENT = 16  # lanes, which makes a cache line
_COST_OF_AN_INSTRUCTION = 20  # in lanes
_NO_AXIS: Axis = (1, ())


@dataclass(frozen=True)
class Assembly:
    functions: list[str]
    instructions: Array
    axes: Array
    lanes: int


def assemble(instructions: Sequence[Instruction], fixed: Iterable[Register]) -> Assembly:
    needed = _needed(instructions)
    new_index = [0, *itertools.accumulate(each in needed for each in instructions)]
    kept = [each for each in instructions if each in needed]
    targets = {each: new_index[each.target.index] for each in kept if each.target}
    lanes = _allocate(kept, targets, fixed)
    functions = {"": 0}
    rows: list[list[int]] = []
    outer_axes: list[list[int]] = []
    for each in kept:
        tiles = [each.result, *each.operands]
        columns, lines, *outer = [*each.axes, _NO_AXIS, _NO_AXIS][: max(2, len(each.axes))]
        row = [functions.setdefault(name, len(functions)) for name in (each.name, each.follow)]
        row += _padded([tile.register.lane + tile.start if tile else 0 for tile in tiles], OPERANDS)
        row += [*_encoded(columns), *_encoded(lines), len(outer), len(outer_axes)]
        row += [_COST_OF_AN_INSTRUCTION + each.depth * math.prod(size for size, _ in each.axes), each.place]
        rows.append(row + _padded([targets[each]] if each.target else each.options, OPTIONS))
        outer_axes += map(_encoded, reversed(outer))
    encoded = np.array(rows, np.int64).reshape(-1, INSTRUCTION_WORDS)
    return Assembly(list(functions), encoded, np.array(outer_axes, np.int64), lanes)


def _padded(values: Sequence[int], count: int) -> list[int]:
    return [*values, *[0] * (count - len(values))]


def _encoded(axis: Axis) -> list[int]:
    return [axis[0], *_padded(axis[1], OPERANDS)]


def _needed(instructions: Sequence[Instruction]) -> set[Instruction]:
    writers = defaultdict(list)
    for each in instructions:
        if each.result:
            writers[each.result.register].append(each)
    waiting = [each for each in instructions if each.has_effect]
    needed = set(waiting)
    while waiting:
        for operand in waiting.pop().operands:
            for writer in writers.pop(operand.register, ()):
                if writer not in needed:
                    needed.add(writer)
                    waiting.append(writer)
    return needed


def _allocate(instructions: Sequence[Instruction], targets: dict[Instruction, int], fixed: Iterable[Register]) -> int:
    """Hand on the lanes of a register that is done with, so that a loop's tiles stay in the CPU's cache."""
    end = 1  # lane 0 stands for an operand that is not used
    for register in fixed:
        register.lane, end = end, end + register.size
    starting, ending = defaultdict(list), defaultdict(list)
    for register, (first, last) in _lifetimes(instructions, targets).items():
        starting[first].append(register)
        ending[last].append(register)
    free: dict[tuple[int, bool], list[int]] = defaultdict(list)
    for index in range(len(instructions)):
        for register in starting.get(index, ()):
            if lanes := free[register.size, register.is_wide]:
                register.lane = lanes.pop()
            else:
                if register.size >= _ALIGNMENT:  # the gap keeps tiles of the same size out of the same cache sets
                    end += -end % _ALIGNMENT + _ALIGNMENT
                register.lane, end = end, end + register.size
        for register in ending.get(index, ()):
            free[register.size, register.is_wide].append(register.lane)
    return end


def _lifetimes(instructions: Sequence[Instruction], targets: dict[Instruction, int]) -> dict[Register, list[int]]:
    """Return each register's first and last instruction. What a loop uses from before it lasts to the loop's end."""
    lifetimes: dict[Register, list[int]] = {}
    for index, each in enumerate(instructions):
        for tile in (each.result, *each.operands):
            if tile and not tile.register.is_fixed:
                lifetimes.setdefault(tile.register, [index, index])[1] = index
        start = targets.get(each)
        if start is not None and start <= index:
            for lifetime in lifetimes.values():
                if lifetime[0] < start <= lifetime[1]:
                    lifetime[1] = index
    return lifetimes
