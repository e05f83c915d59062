"""Loads, stores and atomics. One whose result is thrown away still happens, so that it can still stray or race."""

from collections.abc import Sequence

from fa_ci.worker.executors.source import ir
from fa_ci.worker.executors.source.code import Label
from fa_ci.worker.executors.source.interface import Flag, Update
from fa_ci.worker.executors.source.numbers import FLOATS, size_of
from fa_ci.worker.executors.source.operations.conversions import addresses_of, pointers_at
from fa_ci.worker.executors.source.pointers import Pointer, Value
from fa_ci.worker.executors.source.tiles import Tile
from fa_ci.worker.executors.source.walker import Rule, Walker

_UPDATES = {
    "AND": Update.AND,
    "OR": Update.OR,
    "XOR": Update.XOR,
    "ADD": Update.ADD,
    "FADD": Update.FLOAT_ADD,
    "MAX": Update.MAXIMUM,
    "MIN": Update.MINIMUM,
    "UMAX": Update.UNSIGNED_MAXIMUM,
    "UMIN": Update.UNSIGNED_MINIMUM,
    "XCHG": Update.EXCHANGE,
}


def access(
    walker: Walker,
    name: str,
    element: str,
    pointer: Pointer,
    mask: Tile | None,
    values: Sequence[Value] = (),
    *,
    flags: Flag = Flag.NONE,
    update: Update = Update.EXCHANGE,
) -> Tile | Pointer:
    """Emit `load`, `store` or `update`, and return what it finds in memory. A masked lane finds 0."""
    code, pointer, size = walker.code, pointer.arranged(walker.code), size_of(element)
    shape = pointer.base.shape
    offsets, mask = pointer.offsets or code.constant("i32", 0), mask or code.constant("i32", 1)
    operands = [code.as_matrix(each.broadcast(shape)) for each in (pointer.base, offsets, mask)]
    operands += [code.as_matrix(code.dense(_bits_of(walker, each, element).broadcast(shape))) for each in values]
    found = Tile.new("i64" if size == 8 else "i32", shape)
    tiles = [code.as_matrix(found), *operands]
    axes = [(tiles[0].shape[axis], tuple(each.strides[axis] for each in tiles)) for axis in (1, 0)]
    flags |= Flag.HAS_WIDE_OFFSETS if offsets.kind == "i64" else Flag.NONE
    flags |= Flag.IS_FLOAT if element in FLOATS else Flag.NONE
    flags |= Flag.IS_BF16 if element == "bf16" else Flag.NONE
    flags |= Flag.POLLS if Flag.WAITS in flags and walker.while_depth else Flag.NONE
    code.emit(
        name,
        None if name == "store" else found,
        operands,
        axes,
        options=[size, pointer.scale, flags, update],
        has_effect=True,
    )
    walker.can_order |= Flag.WAITS in flags
    if name != "load":
        walker.written.others.append(pointer.source)
    return pointers_at(walker, found) if element == ir.POINTER else walker.numbers.from_bits(found, element)


def _bits_of(walker: Walker, value: Value, element: str) -> Tile:
    if isinstance(value, Pointer):
        return addresses_of(walker, value)
    assert isinstance(value, Tile)
    return walker.numbers.to_bits(value, element)


def load(
    walker: Walker, operation: ir.Operation, pointer: Pointer, mask: Tile | None = None, other: Value | None = None
) -> Value:
    is_ordering = operation.flag("isVolatile") or operation.name == "tt.atomic_load"
    flags = Flag.IS_ORDERING | Flag.WAITS if is_ordering else Flag.NONE
    loaded = access(walker, "load", operation.type.element, pointer, mask, flags=flags)
    if mask is None or other is None or (isinstance(other, Tile) and other.constant == 0):
        return loaded
    return walker.rules["arith.select"](walker, operation, mask, loaded, other)


def store(walker: Walker, operation: ir.Operation, pointer: Pointer, value: Value, mask: Tile | None = None) -> None:
    flags = Flag.IS_ORDERING if operation.name == "tt.atomic_store" else Flag.NONE
    access(walker, "store", operation.operands[1].type.element, pointer, mask, [value], flags=flags)


def _waits(operation: ir.Operation) -> Flag:
    """An atomic whose result is thrown away waits for nothing."""
    return Flag.WAITS if _is_used(operation.results[0]) else Flag.NONE


def _is_used(value: ir.Value) -> bool:
    """For floats, `tl.atomic_max` picks its result from two atomics, whether or not the kernel uses that."""
    return any(
        not user.results
        or user.regions
        or not user.name.startswith(("arith.", "tt.bitcast"))
        or _is_used(user.results[0])
        for user in value.users
    )


def _update(walker: Walker, operation: ir.Operation, pointer: Pointer, value: Tile, mask: Tile | None = None) -> Value:
    update = _UPDATES[walker.enum_name(operation, "atomic_rmw_op", "ATOMIC_OP")]
    return access(
        walker, "update", operation.type.element, pointer, mask, [value], flags=_waits(operation), update=update
    )


def _compare_and_swap(walker: Walker, operation: ir.Operation, pointer: Pointer, expected: Tile, value: Tile) -> Value:
    element, flags = operation.type.element, _waits(operation)
    return access(
        walker, "update", element, pointer, None, [value, expected], flags=flags, update=Update.COMPARE_AND_SWAP
    )


def _poll(
    walker: Walker, operation: ir.Operation, pointer: Pointer, expected: Tile, timeout: Tile | None = None
) -> Tile:
    """Nothing else runs meanwhile, so the first look decides. Without a timeout, the machine notices the wait."""
    code, element = walker.code, operation.operands[1].type.element
    code.emit("start_polling", has_effect=True)
    again = code.put_label(Label())
    found = access(walker, "load", element, pointer, None, flags=Flag.IS_ORDERING | Flag.WAITS | Flag.POLLS)
    assert isinstance(found, Tile)
    has_come = code.compare("equal", found, expected)
    if timeout is None:
        lanes, have_all_come = code.dense(has_come), Tile.new("i32", ())
        code.emit("reduce_minimum_i32", have_all_come, [lanes], options=[lanes.size], follow="follow_reduction")
        code.jump(again, unless=have_all_come)
    return has_come


def _add_to_pointer(walker: Walker, operation: ir.Operation, pointer: Pointer, steps: Tile) -> Pointer:
    assert operation.type.pointee
    steps = walker.numbers.signed(steps, operation.operands[1].type.element)
    return pointer.advanced(walker.code, steps, size_of(operation.type.pointee.element))


# `tt.load` and `tt.store` also take block pointers, so their rows are in `windows`.
RULES: dict[str, Rule] = {
    "tt.addptr": _add_to_pointer,
    "tt.atomic_load": load,
    "tt.atomic_store": store,
    "tt.atomic_rmw": _update,
    "tt.atomic_cas": _compare_and_swap,
    "tt.atomic_poll": _poll,
}
