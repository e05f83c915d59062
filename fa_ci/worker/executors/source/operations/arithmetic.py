"""Constants, and elementwise operations on integers and floats. Each rounds or wraps once, to its result's type."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

import numpy as np

from fa_ci.worker.executors.source import ir, variables
from fa_ci.worker.executors.source.numbers import BITS, FLOATS
from fa_ci.worker.executors.source.pointers import Pointer, Source, Value, Window
from fa_ci.worker.executors.source.tiles import Tile
from fa_ci.worker.executors.source.walker import Product, Rule, Walker

Reading = Literal["signed", "unsigned", "bits"]


def _constant(walker: Walker, operation: ir.Operation) -> Tile:
    code, numbers, element = walker.code, walker.numbers, operation.type.element
    text = operation.attributes["value"].removeprefix("dense<").removesuffix(">")
    if element not in FLOATS:
        value = int(text == "true") if element == "i1" else int(text, 0)
        tile = code.constant(numbers.kind_of(element), value)
    elif text.startswith("0x"):
        tile = numbers.from_bits(code.of_bits("i64" if element == "f64" else "i32", int(text, 16)), element)
    else:
        number = (
            code.constant("f64", float(text)) if element == "f64" else code.constant("f32", float(np.float32(text)))
        )
        tile = numbers.given(number, element)
    return tile.broadcast(operation.type.shape)


def _undefined(walker: Walker, operation: ir.Operation) -> Value:
    variable = variables.new(walker.numbers, operation.type)
    if isinstance(variable, Tile):
        return walker.code.constant(variable.kind, 0).broadcast(variable.shape)
    return variable


# Integers


def _read(walker: Walker, reading: Reading, element: str, *operands: Tile) -> list[Tile]:
    if reading == "bits":
        return list(operands)
    read = walker.numbers.signed if reading == "signed" else walker.numbers.unsigned
    return [read(each, element) for each in operands]


def _integers(name: str, reading: Reading = "bits") -> Rule:
    def rule(walker: Walker, operation: ir.Operation, *operands: Tile) -> Tile:
        element = operation.type.element
        return walker.numbers.wrapped(walker.code.compute(name, *_read(walker, reading, element, *operands)), element)

    return rule


def _decisive(name: str, *, deciding_bits: int) -> Rule:
    """An operand of all zeros, or of all ones, decides the result even if the other is unwritten memory."""

    def rule(walker: Walker, operation: ir.Operation, first: Tile, second: Tile) -> Tile:
        kind, element = first.kind, operation.type.element
        deciding = deciding_bits & 1 if element == "i1" else deciding_bits
        result = walker.code.apply(
            f"{name}_{kind}", kind, first, second, follow=f"follow_unless_decided_{kind}", options=[deciding]
        )
        return walker.numbers.wrapped(result, element) if name == "multiply" else result

    return rule


# By MLIR's number for each: the operation, how it reads its operands, and whether it swaps them.
_INTEGER_COMPARISONS: list[tuple[str, Reading, bool]] = [
    ("equal", "bits", False),
    ("unequal", "bits", False),
    ("less", "signed", False),
    ("less_or_equal", "signed", False),
    ("less", "signed", True),
    ("less_or_equal", "signed", True),
    ("less_unsigned", "bits", False),  # an extended sign keeps the order
    ("less_or_equal_unsigned", "bits", False),
    ("less_unsigned", "bits", True),
    ("less_or_equal_unsigned", "bits", True),
]


def _compare_integers(walker: Walker, operation: ir.Operation, *operands: Tile) -> Tile:
    name, reading, swaps = _INTEGER_COMPARISONS[operation.integer("predicate")]
    first, second = _read(walker, reading, operation.operands[0].type.element, *operands)
    return walker.code.compare(name, *((second, first) if swaps else (first, second)))


def _select(walker: Walker, operation: ir.Operation, condition: Tile, if_true: Value, if_false: Value) -> Value:
    code = walker.code

    def choose(first: Pointer, second: Pointer) -> Pointer:
        addresses = code.select(condition, first.addresses(code), second.addresses(code))
        return Pointer(addresses, Source(others=[first.source, second.source]))

    if isinstance(if_true, Pointer) and isinstance(if_false, Pointer):
        return choose(if_true, if_false)
    if isinstance(if_true, Window) and isinstance(if_false, Window):
        chosen = variables.new(walker.numbers, operation.type)
        assert isinstance(chosen, Window)
        for to, first, second in zip(chosen.numbers, if_true.numbers, if_false.numbers, strict=True):
            code.copy(to, code.select(condition, first, second))
        return replace(chosen, pointer=choose(if_true.pointer, if_false.pointer))
    assert isinstance(if_true, Tile)
    assert isinstance(if_false, Tile)
    return code.select(condition, if_true, if_false)


# Floats


def floats(name: str, *, rounds: bool = True) -> Rule:
    def rule(walker: Walker, operation: ir.Operation, *operands: Tile) -> Tile:
        result = walker.code.compute(name, *operands)
        return walker.numbers.rounded(result, operation.type.element) if rounds else result

    return rule


def _multiply(walker: Walker, operation: ir.Operation, first: Tile, second: Tile) -> Tile:
    product: Tile = floats("multiply")(walker, operation, first, second)
    if operation.type.element in walker.settings.fused_types:
        walker.products[product] = Product((first, second), walker.code.stretch)
    return product


def _sum(name: str, if_first_is_a_product: str, if_second_is_a_product: str) -> Rule:
    """Fuse a product into the sum, as LLVM does for a GPU: within one basic block, and even if it has other uses."""

    def rule(walker: Walker, operation: ir.Operation, *operands: Tile) -> Tile:
        level = max(map(walker.level_of, operands))
        products = [walker.products.get(each) if walker.level_of(each) == level else None for each in operands]
        fusable = [(at, each) for at, each in enumerate(products) if each and each.stretch == walker.code.stretch]
        if not fusable:
            result: Tile = floats(name)(walker, operation, *operands)
            return result
        at, product = min(fusable, key=lambda each: len(operation.operands[each[0]].users))
        fused = if_second_is_a_product if at else if_first_is_a_product
        return _fused(walker, fused, operation.type.element, *product.factors, operands[1 - at])

    return rule


def _fused(walker: Walker, name: str, element: str, *operands: Tile) -> Tile:
    numbers = walker.numbers
    held = "f64" if BITS[element] < 32 else element  # a sum in fp32 would be rounded twice
    return numbers.rounded(walker.code.compute(name, *(numbers.rounded(each, held) for each in operands)), element)


def _multiply_add(walker: Walker, operation: ir.Operation, *operands: Tile) -> Tile:
    return _fused(walker, "multiply_add", operation.type.element, *operands)


# By MLIR's number for those that Triton uses: the operation, and whether it swaps its operands.
_FLOAT_COMPARISONS = {
    1: ("equal", False),
    2: ("less", True),
    3: ("less_or_equal", True),
    4: ("less", False),
    5: ("less_or_equal", False),
    13: ("unequal", False),
}


def _compare_floats(walker: Walker, operation: ir.Operation, first: Tile, second: Tile) -> Tile:
    name, swaps = _FLOAT_COMPARISONS[operation.integer("predicate")]
    return walker.code.compare(name, *((second, first) if swaps else (first, second)))


def _clamp(walker: Walker, operation: ir.Operation, tile: Tile, low: Tile, high: Tile) -> Tile:
    ending = "_or_nan" if walker.enum_name(operation, "propagateNan", "PROPAGATE_NAN") == "ALL" else ""
    return walker.code.compute(f"minimum{ending}", walker.code.compute(f"maximum{ending}", tile, low), high)


RULES: dict[str, Rule] = {
    "arith.constant": _constant,
    "ub.poison": _undefined,
    "llvm.mlir.undef": _undefined,
    "arith.addi": _integers("add"),
    "arith.subi": _integers("subtract"),
    "arith.muli": _decisive("multiply", deciding_bits=0),
    "arith.andi": _decisive("and", deciding_bits=0),
    "arith.ori": _decisive("or", deciding_bits=-1),
    "arith.xori": _integers("xor"),
    "arith.divsi": _integers("divide", "signed"),
    "arith.divui": _integers("divide_unsigned", "unsigned"),
    "arith.remsi": _integers("remainder", "signed"),
    "arith.remui": _integers("remainder_unsigned", "unsigned"),
    "arith.shli": _integers("shift_left"),
    "arith.shrsi": _integers("shift_right"),
    "arith.shrui": _integers("shift_right_unsigned", "unsigned"),
    "arith.minsi": _integers("minimum", "signed"),
    "arith.maxsi": _integers("maximum", "signed"),
    "arith.minui": _integers("minimum_unsigned"),
    "arith.maxui": _integers("maximum_unsigned"),
    "math.absi": _integers("absolute"),
    "tt.mulhiui": _integers("multiply_high_unsigned"),
    "arith.cmpi": _compare_integers,
    "arith.select": _select,
    "arith.addf": _sum("add", "multiply_add", "multiply_add"),
    "arith.subf": _sum("subtract", "multiply_subtract", "subtract_product"),
    "arith.mulf": _multiply,
    "math.fma": _multiply_add,
    **dict.fromkeys(("arith.divf", "tt.precise_divf", "tt.approx_divf"), floats("divide")),
    "arith.remf": floats("remainder", rounds=False),
    "arith.negf": floats("negate", rounds=False),
    "math.absf": floats("absolute", rounds=False),
    "arith.minnumf": floats("minimum", rounds=False),
    "arith.maxnumf": floats("maximum", rounds=False),
    "arith.minimumf": floats("minimum_or_nan", rounds=False),
    "arith.maximumf": floats("maximum_or_nan", rounds=False),
    "arith.cmpf": _compare_floats,
    "tt.clampf": _clamp,
}
