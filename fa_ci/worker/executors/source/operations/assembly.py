"""Inline assembly. It works on `pack` neighbouring elements at a time, and narrow ones share a register."""

from fa_ci.worker.executors.source import ir
from fa_ci.worker.executors.source.numbers import BITS
from fa_ci.worker.executors.source.operations.conversions import addresses_of
from fa_ci.worker.executors.source.pointers import Pointer
from fa_ci.worker.executors.source.ptx import statements, syntax
from fa_ci.worker.executors.source.ptx.registers import Registers
from fa_ci.worker.executors.source.tiles import Tile
from fa_ci.worker.executors.source.walker import GapError, Rule, Walker


def _in_a_register(element: str, pack: int) -> int:
    return min(max(32 // BITS[element], 1), pack)


def _assembly(walker: Walker, operation: ir.Operation, *operands: Tile | Pointer) -> list[Tile]:
    code, text, pack = walker.code, operation.text("asm_string"), operation.integer("packed_element")
    if walker.settings.vendor != "cuda" and (first := next(syntax.statements(text), None)):
        raise first.gap()
    if any(each.type.pointee for each in operation.results):
        raise GapError("inline assembly that gives pointers")
    registers, shape = Registers(code), operation.type.shape
    groups = -(-Tile.new("i32", shape).size // pack)
    constraints = [each for each in operation.text("constraints").split(",") if not each.startswith("~")]
    inputs = [
        each
        for value, operand in zip(operands, operation.operands, strict=True)
        for each in _packed(walker, value, operand.type.element, pack)
    ]
    for number, bits in enumerate(inputs, sum(each.strip().startswith("=") for each in constraints)):
        tied_to = constraints[number].strip()  # a number names the output that shares its register
        registers.values[f"${tied_to if tied_to.isdigit() else number}"] = registers.values[f"${number}"] = bits
    statements.run(registers, text)
    results, number = [], 0
    for result in operation.results:
        element = result.type.element
        count, width = _in_a_register(element, pack), BITS[element]
        bits = Tile.new("i64" if width == 64 else "i32", (groups, pack))
        for at in range(pack):
            register = registers.bits(f"${number + at // count}", "b64" if width == 64 else "b32")
            code.copy(bits.sliced(1, at, 1), registers.field_of(register, at % count * width, width))
        number += pack // count
        results.append(walker.numbers.from_bits(bits.viewed(shape, Tile.new("i32", shape).strides), element))
    return results


def _packed(walker: Walker, value: Tile | Pointer, element: str, pack: int) -> list[Tile]:
    """Return the bits of each register that an operand takes."""
    code, registers = walker.code, Registers(walker.code)
    bits = addresses_of(walker, value) if isinstance(value, Pointer) else walker.numbers.to_bits(value, element)
    bits = registers.field_of(bits, 0, BITS[element])
    if bits.size < pack:
        raise GapError("inline assembly on fewer elements than it packs")
    groups, count = code.reshape(bits, (bits.size // pack, pack)), _in_a_register(element, pack)
    elements = [groups.sliced(1, at, 1) for at in range(pack)]
    return [registers.joined(elements[first : first + count], BITS[element]) for first in range(0, pack, count)]


RULES: dict[str, Rule] = {"tt.elementwise_inline_asm": _assembly}
