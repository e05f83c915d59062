"""Operations that make tiles, or move their lanes."""

from collections.abc import Callable

from fa_ci.worker.executors.source import ir
from fa_ci.worker.executors.source.code import line
from fa_ci.worker.executors.source.pointers import Pointer, Source, Value
from fa_ci.worker.executors.source.tiles import Tile, dense_strides
from fa_ci.worker.executors.source.walker import Rule, Walker


def _moving(move: Callable[[Walker, ir.Operation, Tile], Tile]) -> Rule:
    """Make a rule that serves numbers and pointers."""

    def rule(walker: Walker, operation: ir.Operation, value: Tile | Pointer) -> Value:
        if isinstance(value, Pointer):
            return value.moved(lambda tile: move(walker, operation, tile))
        return move(walker, operation, value)

    return rule


def _combining(combine: Callable[..., Tile]) -> Rule:
    """Likewise, for a rule that takes lanes from several operands."""

    def rule(walker: Walker, operation: ir.Operation, *values: Tile | Pointer) -> Value:
        tiles = [each.addresses(walker.code) if isinstance(each, Pointer) else each for each in values]
        sources = [each.source for each in values if isinstance(each, Pointer)]
        result = combine(walker, operation, *tiles)
        return Pointer(result, Source(others=sources)) if sources else result

    return rule


def _of_the_grid(name: str) -> Rule:
    def rule(walker: Walker, operation: ir.Operation) -> Tile:
        result = Tile.new("i32", ())
        walker.code.emit(name, result, options=[operation.integer("axis")], follow="follow_elementwise")
        return result

    return rule


def _range(walker: Walker, operation: ir.Operation) -> Tile:
    tile, start = walker.code.arange(operation.type.shape[0]), operation.integer("start")
    return walker.code.compute("add", tile, start) if start else tile


def _transpose(walker: Walker, operation: ir.Operation, tile: Tile) -> Tile:
    walker.code.barrier()  # it passes through shared memory
    return tile.permuted(operation.integers("order"))


def _join(walker: Walker, operation: ir.Operation, *halves: Tile) -> Tile:
    result, last = Tile.new(halves[0].kind, operation.type.shape), len(halves[0].shape)
    for at, half in enumerate(halves):
        walker.code.copy(result.sliced(last, at, 1).without_axis(last), half)
    return result


def _concatenate(walker: Walker, operation: ir.Operation, first: Tile, second: Tile) -> Tile:
    result = Tile.new(first.kind, operation.type.shape)
    walker.code.copy(result.sliced(0, 0, first.shape[0]), first)
    walker.code.copy(result.sliced(0, first.shape[0], second.shape[0]), second)
    return result


def _split(walker: Walker, operation: ir.Operation, value: Tile | Pointer) -> list[Value]:
    def half(at: int) -> Rule:
        last = len(operation.type.shape)
        return _moving(lambda walker, _, tile: walker.code.packed(tile.sliced(last, at, 1).without_axis(last)))

    return [half(at)(walker, operation, value) for at in range(2)]


def _gather(walker: Walker, operation: ir.Operation, table: Tile, indices: Tile) -> Tile:
    code, along, strides = walker.code, operation.integer("axis"), dense_strides(table.shape)
    indices = walker.numbers.integer_to_integer(indices, operation.operands[1].type.element, "i32", is_signed=False)
    lanes = code.compute("multiply", indices, strides[along])
    for axis, size in enumerate(indices.shape):
        if axis != along and size > 1:
            positions = code.arange(size).viewed(
                (size, *[1] * (len(strides) - axis - 1)), (1, *[0] * (len(strides) - axis - 1))
            )
            lanes = code.compute("add", lanes, code.compute("multiply", positions, strides[axis]))
    return code.gather(table, lanes)


def _histogram(walker: Walker, operation: ir.Operation, values: Tile, mask: Tile | None = None) -> Tile:
    code, result = walker.code, Tile.new("i32", operation.type.shape)
    values = walker.numbers.integer_to_integer(values, operation.operands[0].type.element, "i32", is_signed=False)
    counted = code.dense(code.select(mask, values, -1) if mask else values)
    code.emit("histogram", result, [counted], line(counted.size, 1), options=[result.size], follow="follow_histogram")
    return result


_broadcast = _moving(lambda walker, operation, tile: tile.broadcast(operation.type.shape))
_reshape = _moving(lambda walker, operation, tile: walker.code.reshape(tile, operation.type.shape))

RULES: dict[str, Rule] = {
    "tt.get_program_id": _of_the_grid("program_id"),
    "tt.get_num_programs": _of_the_grid("programs_on_axis"),
    "tt.make_range": _range,
    "tt.splat": _broadcast,
    "tt.broadcast": _broadcast,
    "tt.reshape": _reshape,
    "tt.unsplat": _reshape,
    "tt.expand_dims": _moving(lambda walker, operation, tile: tile.with_axis(operation.integer("axis"))),
    "tt.trans": _moving(_transpose),
    "tt.join": _combining(_join),
    "tt.cat": _combining(_concatenate),
    "tt.split": _split,
    "tt.gather": _combining(_gather),
    "tt.histogram": _histogram,
}
