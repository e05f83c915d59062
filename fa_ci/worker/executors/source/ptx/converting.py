"""PTX's `cvt`."""

from fa_ci.worker.executors.source.numbers import BITS
from fa_ci.worker.executors.source.ptx import floats
from fa_ci.worker.executors.source.ptx.registers import FLOATS, Registers, bits_in, element_of, lanes_of
from fa_ci.worker.executors.source.ptx.syntax import Statement
from fa_ci.worker.executors.source.tiles import Tile

_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_LARGEST = {"f16": 65504.0, "bf16": float.fromhex("0x1.fep127")}


def convert(registers: Registers, statement: Statement) -> Tile:
    if len(statement.types) != 2 or any(each.endswith("x4") for each in statement.types):
        raise statement.gap()
    to, source = statement.types
    if source == "ue8m0x2":
        return _from_exponents(registers, statement)
    if lanes_of(source)[0] not in FLOATS:
        return _from_integer(registers, statement, to, source)
    # Of two operands, the first goes into the upper half.
    values = [each for operand in reversed(statement.operands[1:]) for each in registers.floats(operand, source)]
    if "ftz" in statement.modifiers and source == "f32":
        values = [floats.flushed(registers.code, each, "f32") for each in values]
    for modifier in set(statement.modifiers) & set(_TO_WHOLE):
        values = [registers.code.compute(_TO_WHOLE[modifier], each) for each in values]
    if to == "ue8m0x2":
        return registers.joined([_to_exponent(registers, statement, each) for each in values], 8)
    if lanes_of(to)[0] not in FLOATS:
        return _float_to_integer(registers, statement, values[0], to, source)
    if to == "tf32":
        return _to_tf32(registers, statement, values[0])
    return registers.joined(
        [_to_float(registers, statement, each, element_of(to)) for each in values], BITS[element_of(to)]
    )


def _to_float(registers: Registers, statement: Statement, tile: Tile, element: str) -> Tile:
    statement.allow(("rn", "rz", "ftz", "sat", "relu", "satfinite", *_TO_WHOLE))
    code, numbers = registers.code, registers.numbers
    if "satfinite" in statement.modifiers and element in _LARGEST:  # the narrower types always saturate
        tile = code.compute(
            "minimum_or_nan", code.compute("maximum_or_nan", tile, -_LARGEST[element]), _LARGEST[element]
        )
    tile = numbers.rounded(tile, element, towards_zero="rz" in statement.modifiers)
    return numbers.to_bits(floats.limited(code, tile, statement), element)


def _to_tf32(registers: Registers, statement: Statement, tile: Tile) -> Tile:
    statement.allow(("rna", "rn", "rz"))
    code, bits = registers.code, tile.as_kind("i32")
    if "rn" in statement.modifiers:  # a tie goes to the even value, and with `rna` away from zero
        bits = code.compute("add", bits, code.compute("add", registers.field_of(bits, 13, 1), 0xFFF))
    elif "rna" in statement.modifiers:
        bits = code.compute("add", bits, 0x1000)
    return code.select(code.compare("equal", tile, tile), code.compute("and", bits, 0xFFFFE000), 0x7FFFE000)


def _to_exponent(registers: Registers, statement: Statement, tile: Tile) -> Tile:
    """A scale of the microscaling formats is the exponent of an fp32 alone. 0 stands for 2**-127, and 255 for NaN."""
    statement.allow(("rz", "rp", "satfinite"))
    code, bits = registers.code, registers.field_of(tile.as_kind("i32"), 0, 31)
    if "rp" in statement.modifiers:
        rounded_up = code.compute("add", bits, (1 << 23) - 1)
        bits = code.select(code.compare("less", bits, (1 << 22) + 1), code.constant("i32", 0), rounded_up)
    largest = 254 if "satfinite" in statement.modifiers else 255
    exponent = code.compute("minimum", code.compute("shift_right_unsigned", bits, 23), largest)
    return code.select(code.compare("equal", tile, tile), exponent, 255)


def _from_exponents(registers: Registers, statement: Statement) -> Tile:
    """Return the bits of two bf16."""
    statement.allow(("rn",))
    code, both, halves = registers.code, registers.bits(statement.operands[1], "b16"), []
    for exponent in (registers.field_of(both, 0, 8), registers.field_of(both, 8, 8)):
        bits = code.compute("maximum", code.compute("shift_left", exponent, 7), 1 << 6)
        halves.append(code.select(code.compare("less", exponent, 255), bits, 0x7FFF))
    return registers.joined(halves, 16)


def _range_of(ptx_type: str) -> tuple[int, int]:
    width = bits_in(ptx_type)
    return (-(1 << (width - 1)), (1 << (width - 1)) - 1) if ptx_type.startswith("s") else (0, (1 << width) - 1)


def _float_to_integer(registers: Registers, statement: Statement, tile: Tile, to: str, source: str) -> Tile:
    statement.allow(("ftz", "sat", *_TO_WHOLE))
    code, element = registers.code, "i16" if bits_in(to) == 8 else element_of(to)
    whole = registers.numbers.float_to_integer(
        tile, element_of(source), element, is_signed=to.startswith("s") or bits_in(to) == 8
    )
    if bits_in(to) == 8:
        low, high = _range_of(to)
        whole = code.compute("minimum", code.compute("maximum", whole, low), high)
    return whole if to.startswith("s") else registers.field_of(whole, 0, bits_in(to))


def _from_integer(registers: Registers, statement: Statement, to: str, source: str) -> Tile:
    """A signed result keeps its sign in a register that is wider than its type."""
    code, numbers, is_signed = registers.code, registers.numbers, source.startswith("s")
    tile = registers.number(statement.operands[1], source)
    if to in FLOATS:
        statement.allow(("rn", "ftz"))
        return numbers.to_bits(
            numbers.integer_to_float(tile, element_of(source), element_of(to), is_signed=is_signed), element_of(to)
        )
    statement.allow(("sat",))
    tile = numbers.integer_to_integer(tile, element_of(source), "i64", is_signed=is_signed)
    if "sat" in statement.modifiers:
        low, high = _range_of(to)
        tile = code.compute("maximum", tile, low) if is_signed else tile
        tile = (
            code.compute("minimum", tile, min(high, 2**63 - 1))
            if is_signed
            else code.compute("minimum_unsigned", tile, high)
        )
    bits = registers.field_of(tile, 0, bits_in(to))
    return numbers.wrapped(bits, element_of(to)) if to.startswith("s") else bits
