"""Block pointers and descriptors, which become tiles of pointers and their masks."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from fa_ci.worker.executors.source import ir
from fa_ci.worker.executors.source.interface import Update
from fa_ci.worker.executors.source.numbers import FLOATS, size_of
from fa_ci.worker.executors.source.operations import memory
from fa_ci.worker.executors.source.pointers import Pointer, Value, Window
from fa_ci.worker.executors.source.tiles import Tile
from fa_ci.worker.executors.source.walker import GapError, Rule, Walker

# For signed integers, unsigned ones and floats.
_REDUCTIONS = {
    "ADD": (Update.ADD, Update.ADD, Update.FLOAT_ADD),
    "MIN": (Update.MINIMUM, Update.UNSIGNED_MINIMUM, Update.FLOAT_MINIMUM),
    "MAX": (Update.MAXIMUM, Update.UNSIGNED_MAXIMUM, Update.FLOAT_MAXIMUM),
    "AND": (Update.AND,) * 3,
    "OR": (Update.OR,) * 3,
    "XOR": (Update.XOR,) * 3,
}


def _make(walker: Walker, operation: ir.Operation, pointer: Pointer, *numbers: Tile) -> Window:
    rank, wide = len(_block_of(operation.type).shape), tuple(map(walker.numbers.widened, numbers))
    corner = wide[2 * rank :] or (walker.code.constant("i64", 0),) * rank
    walker.makes_descriptors |= operation.type.element == ir.DESCRIPTOR
    return Window(pointer, wide[:rank], wide[rank : 2 * rank], corner, _pads_with_nan(walker, operation))


def _pads_with_nan(walker: Walker, operation: ir.Operation) -> Tile:
    return walker.code.constant("i32", walker.enum_name(operation, "padding", "PADDING_OPTION") == "PAD_NAN")


def _block_of(window_type: ir.Type) -> ir.Type:
    assert window_type.pointee
    return window_type.pointee


def _advance(walker: Walker, operation: ir.Operation, window: Window, *steps: Tile) -> Window:
    moved = (
        walker.code.compute("add", at, walker.numbers.widened(by)) for at, by in zip(window.corner, steps, strict=True)
    )
    return replace(window, corner=tuple(moved))


def _lanes(
    walker: Walker, operation: ir.Operation, window: Window, corner: Sequence[Tile], checked: Collection[int]
) -> tuple[Pointer, Tile | None]:
    """Return a block's pointers and mask. In a gather or a scatter, `corner` starts with a tile of rows."""
    code, widened, block = walker.code, walker.numbers.widened, _block_of(operation.operands[0].type)
    shape = (*corner[0].shape, *block.shape[1:]) if corner[0].shape else block.shape
    pointer, mask = window.pointer.moved(lambda tile: tile.broadcast(shape)), None
    for axis, start in enumerate(corner):
        indices = (
            widened(start) if start.shape else code.compute("add", widened(code.arange(shape[axis])), widened(start))
        )
        indices = code.reshape(indices, (shape[axis], *[1] * (len(shape) - axis - 1))).broadcast(shape)
        pointer = pointer.advanced(
            code, code.compute("multiply", indices, window.strides[axis]), size_of(block.element)
        )
        if axis in checked:
            size = code.compute("maximum", window.sizes[axis], 0)
            is_inside = code.compare("less_unsigned", indices, size)
            mask = code.both(mask, is_inside) if mask else is_inside
    return pointer, mask


def _load_block(
    walker: Walker, operation: ir.Operation, pointer: Pointer, mask: Tile | None, pads_with_nan: Tile
) -> Tile:
    code, element = walker.code, operation.type.element
    loaded = memory.access(walker, "load", element, pointer, mask)
    assert isinstance(loaded, Tile)
    if mask and element in FLOATS and pads_with_nan.constant != 0:
        loaded = code.select(mask, loaded, code.select(pads_with_nan, code.constant(loaded.kind, math.nan), 0))
    return code.reshape(loaded, operation.type.shape)


def _load(walker: Walker, operation: ir.Operation, where: Pointer | Window, *rest: Tile) -> Value:
    if isinstance(where, Pointer):
        return memory.load(walker, operation, where, *rest)
    pointer, mask = _lanes(walker, operation, where, where.corner, operation.integers("boundaryCheck"))
    return _load_block(walker, operation, pointer, mask, _pads_with_nan(walker, operation))


def _store(
    walker: Walker, operation: ir.Operation, where: Pointer | Window, value: Value, mask: Tile | None = None
) -> None:
    if isinstance(where, Window):
        where, mask = _lanes(walker, operation, where, where.corner, operation.integers("boundaryCheck"))
    memory.store(walker, operation, where, value, mask)


def _descriptor_load(walker: Walker, operation: ir.Operation, window: Window, *corner: Tile) -> Tile:
    pointer, mask = _lanes(walker, operation, window, corner, range(len(corner)))
    return _load_block(walker, operation, pointer, mask, window.pads_with_nan)


def _descriptor_store(walker: Walker, operation: ir.Operation, window: Window, value: Tile, *corner: Tile) -> None:
    pointer, mask = _lanes(walker, operation, window, corner, range(len(corner)))
    memory.access(walker, "store", _block_of(operation.operands[0].type).element, pointer, mask, [value])


def _descriptor_scatter(
    walker: Walker, operation: ir.Operation, window: Window, rows: Tile, column: Tile, value: Tile
) -> None:
    _descriptor_store(walker, operation, window, value, rows, column)


def _descriptor_reduce(walker: Walker, operation: ir.Operation, window: Window, value: Tile, *corner: Tile) -> None:
    pointer, mask = _lanes(walker, operation, window, corner, range(len(corner)))
    block = _block_of(operation.operands[0].type)
    signed, unsigned, of_floats = _REDUCTIONS[walker.enum_name(operation, "kind", "DESCRIPTOR_REDUCE_KIND")]
    update = of_floats if block.element in FLOATS else unsigned if block.is_unsigned else signed
    memory.access(walker, "update", block.element, pointer, mask, [value], update=update)


def _experimental(walker: Walker, operation: ir.Operation, *operands: Value) -> None:
    raise GapError("an experimental TMA descriptor")


def _before_3_4(rule: Rule) -> Rule:
    """These operations take the descriptors that a kernel makes, and in older releases the bytes of a GPU's own."""
    return lambda walker, operation, first, *rest: (rule if isinstance(first, Window) else _experimental)(
        walker, operation, first, *rest
    )


RULES: dict[str, Rule] = {
    "tt.load": _load,
    "tt.store": _store,
    "tt.make_tensor_ptr": _make,
    "tt.advance": _advance,
    "tt.make_tensor_descriptor": _make,
    "tt.descriptor_load": _descriptor_load,
    "tt.descriptor_gather": _descriptor_load,
    "tt.descriptor_store": _descriptor_store,
    "tt.descriptor_scatter": _descriptor_scatter,
    "tt.descriptor_reduce": _descriptor_reduce,
    "tt.experimental_descriptor_load": _before_3_4(_descriptor_load),
    "tt.experimental_descriptor_gather": _before_3_4(_descriptor_load),
    "tt.experimental_descriptor_store": _before_3_4(_descriptor_store),
    "tt.experimental_descriptor_scatter": _before_3_4(_descriptor_scatter),
    "tt.reinterpret_tensor_descriptor": _experimental,
    "tt.experimental_tensormap_create": _experimental,
    "tt.experimental_tensormap_fenceproxy_acquire": _experimental,
}
