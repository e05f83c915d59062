"""PTX's instructions on integers, bits and predicates."""

import functools
from collections.abc import Callable

from fa_ci.worker.executors.source.code import Code
from fa_ci.worker.executors.source.ptx.registers import Instruction, Registers, bits_in
from fa_ci.worker.executors.source.ptx.syntax import Statement
from fa_ci.worker.executors.source.tiles import Tile


def _is_signed(statement: Statement) -> bool:
    return statement.types[0].startswith("s")


def _instruction(compute: Callable[..., Tile], *modifiers: str, counts: int = 0) -> Instruction:
    """The last `counts` operands are numbers of bits, which have 32 bits whatever the type is."""

    def run(registers: Registers, statement: Statement) -> Tile:
        statement.allow(modifiers)
        ptx_type, names = statement.types[0], statement.operands[1:]
        if "x" in ptx_type:
            raise statement.gap()
        operands = [registers.number(each, ptx_type) for each in names[: len(names) - counts]]
        width = 64 if operands[0].kind == "i64" else 32
        operands += [registers.field_of(registers.bits(each, "u32"), 0, width) for each in names[len(operands) :]]
        return registers.field_of(compute(registers.code, statement, *operands), 0, bits_in(ptx_type))

    return run


def _plain(operation: str, *, counts: int = 0) -> Instruction:
    return _instruction(lambda code, statement, *operands: code.compute(operation, *operands), counts=counts)


def _by_sign(operation: str, *, counts: int = 0) -> Instruction:
    def compute(code: Code, statement: Statement, *operands: Tile) -> Tile:
        return code.compute(operation if _is_signed(statement) else f"{operation}_unsigned", *operands)

    return _instruction(compute, counts=counts)


def _multiply(registers: Registers, statement: Statement) -> Tile:
    """This serves `mad` too, which adds its last operand."""
    statement.allow(("lo", "hi", "wide"))
    code, ptx_type = registers.code, statement.types[0]
    width, part = bits_in(ptx_type), [*statement.modifiers, "lo"][0]
    first, second = (registers.number(each, ptx_type) for each in statement.operands[1:3])
    if width == 64 and part == "hi":
        product = code.compute("multiply_high_unsigned", first, second)
        if _is_signed(statement):  # a negative factor was taken as 2**64 more than it is
            for factor, other in ((first, second), (second, first)):
                excess = code.compute("and", code.compute("shift_right", factor, 63), other)
                product = code.compute("subtract", product, excess)
    else:
        if width == 32 and part != "lo":
            first, second = (
                code.apply("i32_to_i64" if _is_signed(statement) else "u32_to_i64", "i64", each)
                for each in (first, second)
            )
        start, width = (width if part == "hi" else 0), (2 * width if part == "wide" else width)
        product = registers.field_of(code.compute("multiply", first, second), start, width)
    for addend in statement.operands[3:]:
        product = registers.field_of(code.compute("add", product, registers.bits(addend, f"b{width}")), 0, width)
    return product


def _three_way_logic(code: Code, statement: Statement, first: Tile, second: Tile, third: Tile, table: Tile) -> Tile:
    """Bit N of the table is the result where the three operands' bits spell N."""
    result = code.constant("i32", 0)
    for row in range(8):
        matches = [
            each if row >> shift & 1 else code.compute("xor", each, -1)
            for each, shift in ((first, 2), (second, 1), (third, 0))
        ]
        wanted = code.compute("shift_right", code.compute("shift_left", table, 31 - row), 31)
        result = code.compute("or", result, functools.reduce(functools.partial(code.compute, "and"), matches, wanted))
    return result


def _pair(code: Code, low: Tile, high: Tile) -> Tile:
    low, high = (code.apply("u32_to_i64", "i64", each) for each in (low, high))
    return code.compute("or", low, code.compute("shift_left", high, 32))


def _permute_bytes(code: Code, statement: Statement, low: Tile, high: Tile, selectors: Tile) -> Tile:
    """Each 4 bits of the selectors pick one of 8 bytes. The highest of them asks for its sign in its place."""
    pool, result = _pair(code, low, high), code.constant("i32", 0)
    for at in range(4):
        selector = code.compute("shift_right_unsigned", selectors, 4 * at)
        shift = code.apply("u32_to_i64", "i64", code.compute("multiply", code.compute("and", selector, 7), 8))
        byte = code.apply(
            "wrap_to_8_bits", "i32", code.apply("i64_to_i32", "i32", code.compute("shift_right_unsigned", pool, shift))
        )
        byte = code.select(
            code.compare("unequal", code.compute("and", selector, 8), 0), code.compute("shift_right", byte, 7), byte
        )
        result = code.compute("or", result, code.compute("shift_left", code.compute("and", byte, 255), 8 * at))
    return result


def _funnel_shift(code: Code, statement: Statement, low: Tile, high: Tile, count: Tile) -> Tile:
    count = (
        code.compute("minimum_unsigned", count, 32)
        if "clamp" in statement.modifiers
        else code.compute("and", count, 31)
    )
    if "l" in statement.modifiers:
        count = code.compute("subtract", code.constant("i32", 32), count)
    return code.compute("shift_right_unsigned", _pair(code, low, high), code.apply("u32_to_i64", "i64", count))


def _ones(code: Code, count: Tile) -> Tile:
    return code.compute(
        "subtract", code.compute("shift_left", code.constant(count.kind, 1), code.compute("and", count, 255)), 1
    )


def _extract_field(code: Code, statement: Statement, whole: Tile, first: Tile, length: Tile) -> Tile:
    shift, mask = "shift_right" if _is_signed(statement) else "shift_right_unsigned", _ones(code, length)
    value = code.compute("and", code.compute(shift, whole, code.compute("and", first, 255)), mask)
    if not _is_signed(statement):
        return value
    sign = code.compute("xor", mask, code.compute("shift_right_unsigned", mask, 1))
    return code.compute("subtract", code.compute("xor", value, sign), sign)


def _insert_field(code: Code, statement: Statement, value: Tile, whole: Tile, first: Tile, length: Tile) -> Tile:
    value, mask = (
        code.compute("shift_left", each, code.compute("and", first, 255)) for each in (value, _ones(code, length))
    )
    return code.compute("xor", whole, code.compute("and", code.compute("xor", whole, value), mask))


def _counting(operation: str) -> Instruction:
    """The count has 32 bits, whatever the type is."""

    def run(registers: Registers, statement: Statement) -> Tile:
        statement.allow(())
        bits = registers.bits(statement.operands[1], statement.types[0])
        return registers.code.apply(f"{operation}_{bits.kind}", "i32", bits)

    return run


def compare(registers: Registers, statement: Statement, relation: str, first: Tile, second: Tile) -> Tile:
    operation, swaps = _RELATIONS[relation]
    if operation.startswith("less") and not statement.types[-1].startswith("s"):
        operation += "_unsigned"
    return registers.code.compare(operation, *((second, first) if swaps else (first, second)))


_RELATIONS = {
    "eq": ("equal", False),
    "ne": ("unequal", False),
    **dict.fromkeys(("lt", "lo"), ("less", False)),
    **dict.fromkeys(("le", "ls"), ("less_or_equal", False)),
    **dict.fromkeys(("gt", "hi"), ("less", True)),
    **dict.fromkeys(("ge", "hs"), ("less_or_equal", True)),
}
RELATIONS = tuple(_RELATIONS)
INSTRUCTIONS: dict[str, Instruction] = {
    "add": _plain("add"),
    "sub": _plain("subtract"),
    "mul": _multiply,
    "mad": _multiply,
    "div": _by_sign("divide"),
    "rem": _by_sign("remainder"),
    "min": _by_sign("minimum"),
    "max": _by_sign("maximum"),
    "abs": _plain("absolute"),
    "neg": _instruction(lambda code, statement, tile: code.compute("multiply", tile, -1)),
    **{name: _plain(name) for name in ("and", "or", "xor")},
    "not": _instruction(lambda code, statement, tile: code.compute("xor", tile, -1)),
    "cnot": _instruction(lambda code, statement, tile: code.compare("equal", tile, 0)),
    "lop3": _instruction(_three_way_logic),
    "shl": _plain("shift_left", counts=1),
    "shr": _by_sign("shift_right", counts=1),
    "shf": _instruction(_funnel_shift, "l", "r", "clamp", "wrap"),
    "prmt": _instruction(_permute_bytes),
    "bfe": _instruction(_extract_field, counts=2),
    "bfi": _instruction(_insert_field, counts=2),
    "brev": _plain("reverse_bits"),
    "popc": _counting("count_ones"),
    "clz": _counting("count_leading_zeros"),
}
