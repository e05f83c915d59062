"""Matrix products, in the precision that the target's matrix units have."""

import math

from fa_ci.worker.executors.source import ir
from fa_ci.worker.executors.source.code import Code
from fa_ci.worker.executors.source.numbers import FLOATS
from fa_ci.worker.executors.source.tiles import Tile
from fa_ci.worker.executors.source.walker import GapError, Rule, Walker

_STEP = 16  # the products that one instruction adds to an fp16 accumulator before it rounds
_LANES_IN_A_CYCLE = 16
_FORMATS = {"E4M3": "f8E4M3FN", "E5M2": "f8E5M2", "BF16": "bf16", "FP16": "f16"}


def _product(code: Code, left: Tile, right: Tile, start: Tile) -> Tile:
    *batch, rows, depth = left.shape
    result = Tile.new(start.kind, (*batch, rows, right.shape[-1]))
    start = start.broadcast(result.shape)
    axes = [
        (result.shape[-1], (result.strides[-1], 0, right.strides[-1], start.strides[-1])),
        (rows, (result.strides[-2], left.strides[-2], 0, start.strides[-2])),
        *(
            (size, tuple(each.strides[axis] for each in (result, left, right, start)))
            for axis, size in enumerate(batch)
        ),
    ]
    options = [depth, left.strides[-1], right.strides[-2]]
    instruction = code.emit(
        f"dot_{result.kind}", result, [left, right, start], axes, options=options, follow="follow_dot"
    )
    instruction.depth = depth // _LANES_IN_A_CYCLE + 1
    return result


def _dot(walker: Walker, operation: ir.Operation, left: Tile, right: Tile, total: Tile) -> Tile:
    code, numbers = walker.code, walker.numbers
    code.barrier()  # its operands pass through shared memory
    element, precision = (
        operation.operands[0].type.element,
        walker.enum_name(operation, "inputPrecision", "INPUT_PRECISION"),
    )
    if numbers.is_exact or element not in FLOATS:
        return _product(code, left, right, total)
    if operation.type.element == "f16":
        depth, last = left.shape[-1], len(left.shape) - 1
        for first in range(0, depth, _STEP):
            count = min(_STEP, depth)
            part = _product(code, left.sliced(last, first, count), right.sliced(last - 1, first, count), total)
            total = numbers.rounded(part, "f16")
        return total
    if element == "f32" and precision == "TF32" and walker.settings.has_tf32:
        left, right = (code.apply("cut_to_tf32", "f32", each) for each in (left, right))
    elif element == "f32" and precision == "BF16x3":
        return _in_three_parts(walker, left, right, total)
    return numbers.rounded(
        _product(code, left, right, total), operation.type.element
    )  # tf32x3 and bf16x6 come near this


def _in_three_parts(walker: Walker, left: Tile, right: Tile, total: Tile) -> Tile:
    code = walker.code

    def split(tile: Tile) -> tuple[Tile, Tile]:
        high = walker.numbers.rounded(tile, "bf16")
        return high, walker.numbers.rounded(code.compute("subtract", tile, high), "bf16")

    (left_high, left_low), (right_high, right_low) = split(left), split(right)
    small = _product(code, left_high, right_low, _product(code, left_low, right_high, code.constant("f32", 0)))
    small = code.select(code.compare("equal", small, small), small, 0)  # an infinity has a NaN for its low part
    return code.compute("add", _product(code, left_high, right_high, small), total)


def _dot_scaled(walker: Walker, operation: ir.Operation, left: Tile, right: Tile, total: Tile, *scales: Tile) -> Tile:
    if "a_elem_type" not in operation.attributes:
        raise GapError("tl.dot_scaled before Triton 3.4")
    walker.code.barrier()
    last, given = len(left.shape) - 1, iter(zip(scales, operation.operands[3:], strict=True))
    sides = []
    for at, (tile, letter, side) in enumerate([(left, "a", "lhs"), (right, "b", "rhs")]):
        swapped = [*range(last - 1), last, last - 1]
        tile = tile.permuted(swapped) if at else tile  # so that the depth comes last
        name = walker.enum_name(operation, f"{letter}_elem_type", "ScaleDotElemTypeTY")
        if name == "E2M1":
            tile = _unpacked_fp4(walker, tile, last if operation.flag(f"{side}_k_pack", default=True) else last - 1)
        elif (element := operation.operands[at].type.element) not in FLOATS:
            tile = walker.numbers.from_bits(walker.numbers.unsigned(tile, element), _FORMATS[name])
        if operation.integers("operandSegmentSizes")[3 + at]:
            scale, operand = next(given)
            tile = _scaled(walker, tile, scale if operand.type.element in FLOATS else _power_of_two(walker, scale))
        sides.append(tile.permuted(swapped) if at else tile)
    return _product(walker.code, sides[0], sides[1], total)


def _unpacked_fp4(walker: Walker, packed: Tile, axis: int) -> Tile:
    """A byte holds two values, the first in its low half."""
    code = walker.code
    codes = Tile.new("i32", tuple(size * (2 if at == axis else 1) for at, size in enumerate(packed.shape)))
    for half in range(2):
        code.copy(
            codes.sliced(axis, half, packed.shape[axis], 2),
            code.compute("and", code.compute("shift_right", packed, 4 * half), 15),
        )
    return walker.numbers.rounded(code.apply("unpack_f4E2M1", "f32", codes), "f32")


def _power_of_two(walker: Walker, scale: Tile) -> Tile:
    """An integer scale is an exponent, and 255 means NaN."""
    code, exponent = walker.code, walker.numbers.unsigned(scale, "i8")
    power = code.compute("exp2", code.apply("i32_to_f32", "f32", code.compute("subtract", exponent, 127)))
    return walker.numbers.rounded(code.select(code.compare("unequal", exponent, 255), power, math.nan), "f32")


def _scaled(walker: Walker, tile: Tile, factors: Tile) -> Tile:
    """Apply one factor to each group of a row."""
    code, groups = walker.code, factors.shape[-1]
    grouped = code.reshape(tile, (*tile.shape[:-1], groups, tile.shape[-1] // groups))
    return code.reshape(code.compute("multiply", grouped, factors.with_axis(len(factors.shape))), tile.shape)


RULES: dict[str, Rule] = {"tt.dot": _dot, "tt.dot_scaled": _dot_scaled}
