"""The registers of a piece of PTX. Each holds a tile of bits, widened with zeros."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fa_ci.worker.executors.source.code import Code
from fa_ci.worker.executors.source.numbers import BITS, Numbers
from fa_ci.worker.executors.source.ptx.syntax import Statement, whole_number
from fa_ci.worker.executors.source.tiles import Tile
from fa_ci.worker.executors.source.walker import GapError

# The IR's names for PTX's floats.
FLOATS = {
    "f16": "f16",
    "bf16": "bf16",
    "f32": "f32",
    "tf32": "f32",
    "f64": "f64",
    "e4m3": "f8E4M3FN",
    "e5m2": "f8E5M2",
    "e2m1": "f4E2M1",
}

# It gets the registers and the statement, and returns the bits for each of the statement's destinations.
Instruction = Callable[["Registers", Statement], "Tile | list[Tile]"]


def lanes_of(ptx_type: str) -> tuple[str, int]:
    """`f16x2` is two of `f16`."""
    name, _, count = ptx_type.partition("x")
    return name, int(count or 1)


def element_of(ptx_type: str) -> str:
    """Return the IR's name for one value of a type."""
    name = lanes_of(ptx_type)[0]
    return FLOATS.get(name) or ("i1" if name == "pred" else "i8" if name == "ue8m0" else f"i{name[1:]}")


def bits_in(ptx_type: str) -> int:
    return BITS[element_of(ptx_type)] * lanes_of(ptx_type)[1]


@dataclass
class Registers:
    code: Code
    values: dict[str, Tile] = field(default_factory=dict)

    @property
    def numbers(self) -> Numbers:
        return Numbers(self.code)

    def bits(self, operand: str, ptx_type: str) -> Tile:
        """Read an operand as bits. A register can be wider than the instruction's type."""
        width = bits_in(ptx_type)
        if operand.startswith("{"):
            parts = _parts(operand)
            return self.joined([self.bits(each, f"b{width // len(parts)}") for each in parts], width // len(parts))
        if operand.startswith("!"):
            return self.code.compute("xor", self.bits(operand[1:], ptx_type), 1)
        if operand in self.values:
            return self.field_of(self.values[operand], 0, width)
        if re.match(r"[-+.(~\d]", operand):
            return self.code.of_bits("i64" if width == 64 else "i32", _literal(operand, ptx_type) % (1 << width))
        if operand.startswith(("%", "[")):
            raise GapError(f"the operand {operand} in inline assembly")
        return self.code.constant("i64" if width == 64 else "i32", 0)  # nothing has written it

    def number(self, operand: str, ptx_type: str) -> Tile:
        bits = self.bits(operand, ptx_type)
        return (
            bits
            if ptx_type[0] in "up" or re.fullmatch(r"b\d+", ptx_type)
            else self.numbers.from_bits(bits, element_of(ptx_type))
        )

    def floats(self, operand: str, ptx_type: str) -> list[Tile]:
        """Read the values of a type such as `f16x2`, the lowest first."""
        element, bits = element_of(ptx_type), self.bits(operand, ptx_type)
        parts = [self.field_of(bits, at * BITS[element], BITS[element]) for at in range(lanes_of(ptx_type)[1])]
        return [self.numbers.from_bits(each, element) for each in parts]

    def field_of(self, bits: Tile, first: int, width: int) -> Tile:
        code = self.code
        if width == 64:
            return bits if bits.kind == "i64" else code.apply("u32_to_i64", "i64", bits)
        bits = code.compute("shift_right_unsigned", bits, first) if first else bits
        bits = code.apply("i64_to_i32", "i32", bits) if bits.kind == "i64" else bits
        return code.compute("and", bits, (1 << width) - 1) if width < 32 else bits

    def joined(self, parts: Sequence[Tile], width: int) -> Tile:
        """Put fields side by side, the first in the lowest bits."""
        whole, *others = (self.field_of(each, 0, 64) if width * len(parts) == 64 else each for each in parts)
        for at, part in enumerate(others, 1):
            whole = self.code.compute("or", whole, self.code.compute("shift_left", part, at * width))
        return whole

    def write(self, statement: Statement, results: Sequence[Tile]) -> None:
        destination, guard = statement.operands[0], statement.guard and self.bits(statement.guard, "pred")
        names = _parts(destination)
        if destination.startswith("{"):
            width = bits_in(statement.types[0]) // len(names)
            results = [self.field_of(results[0], at * width, width) for at in range(len(names))]
        for name, result in zip(names, results, strict=False):
            if isinstance(guard, Tile):
                result = self.code.select(guard, result, self.bits(name, "b64" if result.kind == "i64" else "b32"))
            self.values[name] = result


def _parts(operand: str) -> list[str]:
    """Split a vector such as `{low, high}`, or a pair of predicates such as `p|q`."""
    return re.findall(r"[^\s{},|]+", operand)


def _literal(text: str, ptx_type: str) -> int:
    if re.fullmatch(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", text):
        value = struct.unpack(">f" if len(text) == 10 else ">d", bytes.fromhex(text[2:]))[0]
        if 4 * len(text[2:]) == bits_in(ptx_type):
            return int(text[2:], 16)
    elif ptx_type not in ("f32", "f64") and (whole := re.fullmatch(r"([-+]?)(0[xXbB]\w+?|\d+)[uU]?", text)):
        return int(whole[1] + whole[2], 8 if re.fullmatch(r"0\d+", whole[2]) else 0)
    elif re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
        value = float(text)
    else:
        return whole_number(text)
    size = 8 if bits_in(ptx_type) == 64 else 4
    return int(np.array(value, f"f{size}").view(f"u{size}"))
