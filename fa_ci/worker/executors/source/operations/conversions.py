"""Conversions between numbers, their bits and pointers."""

from collections.abc import Callable

from fa_ci.worker.executors.source import ir
from fa_ci.worker.executors.source.numbers import BITS, Numbers
from fa_ci.worker.executors.source.pointers import Pointer, Source, Value
from fa_ci.worker.executors.source.tiles import Tile
from fa_ci.worker.executors.source.walker import Rule, Walker


def _converting(method: Callable[..., Tile], **options: bool) -> Rule:
    def rule(walker: Walker, operation: ir.Operation, tile: Tile) -> Tile:
        return method(walker.numbers, tile, operation.operands[0].type.element, operation.type.element, **options)

    return rule


def _float_to_float(walker: Walker, operation: ir.Operation, tile: Tile) -> Tile:
    towards_zero = walker.enum_name(operation, "rounding", "ROUNDING_MODE") == "RTZ"
    source, to = operation.operands[0].type.element, operation.type.element
    return walker.numbers.float_to_float(tile, source, to, towards_zero=towards_zero)


def _bitcast(walker: Walker, operation: ir.Operation, value: Value) -> Value:
    numbers, source, to = walker.numbers, operation.operands[0].type.element, operation.type.element
    if source == to:
        return value
    assert isinstance(value, Tile)
    return numbers.from_bits(numbers.unsigned(numbers.to_bits(value, source), f"i{BITS[source]}"), to)


def pointers_at(walker: Walker, addresses: Tile) -> Pointer:
    numbered = walker.code.apply_to_all_lanes("number_pointers", "i64", addresses.compact())
    return Pointer(numbered.broadcast(addresses.shape), Source(is_unknown=True))


def addresses_of(walker: Walker, pointer: Pointer) -> Tile:
    numbered = pointer.addresses(walker.code)
    return walker.code.apply_to_all_lanes("unnumber_pointers", "i64", numbered.compact()).broadcast(numbered.shape)


def _integer_to_pointer(walker: Walker, operation: ir.Operation, tile: Tile) -> Pointer:
    return pointers_at(walker, walker.numbers.widened(tile))


def _pointer_to_integer(walker: Walker, operation: ir.Operation, pointer: Pointer) -> Tile:
    return addresses_of(walker, pointer)


RULES: dict[str, Rule] = {
    "arith.extsi": _converting(Numbers.integer_to_integer, is_signed=True),
    "arith.extui": _converting(Numbers.integer_to_integer, is_signed=False),
    "arith.trunci": _converting(Numbers.integer_to_integer, is_signed=True),
    "arith.sitofp": _converting(Numbers.integer_to_float, is_signed=True),
    "arith.uitofp": _converting(Numbers.integer_to_float, is_signed=False),
    "arith.fptosi": _converting(Numbers.float_to_integer, is_signed=True),
    "arith.fptoui": _converting(Numbers.float_to_integer, is_signed=False),
    "arith.extf": _converting(Numbers.float_to_float),
    "arith.truncf": _converting(Numbers.float_to_float),
    "tt.fp_to_fp": _float_to_float,
    "arith.bitcast": _bitcast,
    "tt.bitcast": _bitcast,
    "tt.int_to_ptr": _integer_to_pointer,
    "tt.ptr_to_int": _pointer_to_integer,
}
