"""Turns a kernel's IR into a program for the machine."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from fa_ci.worker.executors.source import ir
from fa_ci.worker.executors.source.assembling import assemble
from fa_ci.worker.executors.source.indices import OF_ARGUMENTS
from fa_ci.worker.executors.source.numbers import FLOATS
from fa_ci.worker.executors.source.operations import RULES, control
from fa_ci.worker.executors.source.pointers import Pointer, Source, Value, Window
from fa_ci.worker.executors.source.programs import Array, Program
from fa_ci.worker.executors.source.tiles import Kind, Register, Tile, is_wide
from fa_ci.worker.executors.source.walker import Settings, Walker


def translate(text: str, settings: Settings) -> Program:
    module = ir.parse(text)
    walker = Walker(module, settings, RULES)
    code, kernel, parameters = walker.code, next(iter(module.functions.values())), _Parameters(walker)
    control.inline(walker, kernel, [parameters.add(each.type) for each in kernel.regions[0][0].arguments])
    code.emit("end_program", has_effect=True)
    constants = code.constants.values()
    assembly = assemble(code.instructions, [*(each.register for each in parameters.tiles), *constants, code.counting])
    return Program(
        functions=assembly.functions,
        instructions=assembly.instructions,
        axes=assembly.axes,
        lanes=assembly.lanes,
        narrow_constants=_lanes_and_bits(each for each in constants if not each.is_wide),
        wide_constants=_lanes_and_bits(each for each in constants if each.is_wide),
        counting=slice(code.counting.lane, code.counting.lane + code.counting.size),
        parameters=[(each.register.lane, each.kind) for each in parameters.tiles],
        written=walker.written.parameters(),
        places=list(walker.places),
        blocks=walker.blocks,
        host_calls=code.host_calls,
        index_uses=walker.indices.uses,
        observation_count=len(walker.indices.observations),
        can_order=walker.can_order,
        can_loop_forever=walker.can_loop_forever,
        makes_descriptors=walker.makes_descriptors,
        is_doubtful=walker.is_doubtful,
    )


class _Parameters:
    """The numbers that a launch passes. A descriptor is its address, sizes, strides and whether it pads with NaN."""

    def __init__(self, walker: Walker) -> None:
        self._walker = walker
        self.tiles: list[Tile] = []

    def add(self, of_type: ir.Type) -> Value:
        numbers, element = self._walker.numbers, of_type.element
        if of_type.pointee:
            source = Source(parameter=len(self.tiles))
            pointer = Pointer(self._number("i64"), source)
            if element == ir.POINTER:
                return pointer
            sizes, strides = (tuple(self._number("i64") for _ in of_type.pointee.shape) for _ in range(2))
            return Window(pointer, sizes, strides, (numbers.code.constant("i64", 0),) * len(sizes), self._number("i32"))
        if element in FLOATS:
            return numbers.given(self._number("f64" if element == "f64" else "f32"), element)
        tile = numbers.wrapped(self._number(numbers.kind_of(element)), element)
        self._walker.indices.growth[tile] = OF_ARGUMENTS
        return tile

    def _number(self, kind: Kind) -> Tile:
        self.tiles.append(Tile(kind, (), (), Register(1, is_wide(kind), is_fixed=True)))
        return self.tiles[-1]


def _lanes_and_bits(constants: Iterable[Register]) -> tuple[Array, Array]:
    bits_by_lane = {each.lane: each.bits for each in constants}
    return np.array(list(bits_by_lane), np.intp), np.array(list(bits_by_lane.values()), np.uint64)
