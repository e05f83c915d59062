"""Reductions, scans and `map_elementwise`, which apply a function of scalars to the lanes of tiles."""

import math
from collections.abc import Sequence

from fa_ci.worker.executors.source import ir
from fa_ci.worker.executors.source.code import line
from fa_ci.worker.executors.source.operations import control
from fa_ci.worker.executors.source.tiles import Tile, width_of
from fa_ci.worker.executors.source.walker import GapError, Rule, Walker

# The functions that the machine has its own operation for. In a narrow type, each step's rounding would matter.
_SUMS = {("arith.addf", "f32"): "add", ("arith.addf", "f64"): "add", ("arith.addi", "i32"): "add"}
_EXTREMES = {
    ("arith.maxnumf", "f32"): "maximum",
    ("arith.minnumf", "f32"): "minimum",
    ("arith.maxsi", "i32"): "maximum",
    ("arith.minsi", "i32"): "minimum",
}
_ELEMENTWISE = (
    *("arith.", "math.", "ub.poison", "tt.bitcast", "tt.fp_to_fp", "tt.clampf", "tt.mulhiui", "tt.precise_"),
    *("tt.approx_", "tt.extern_elementwise"),
)


def _body(walker: Walker, owner: ir.Operation) -> list[ir.Operation] | None:
    """Return the operations of a function and of those that it calls, or None if one of them returns early."""
    blocks, operations = control.reachable(owner.regions[0]), []
    for operation in blocks[0].operations[:-1]:
        called = (
            _body(walker, walker.module.functions[operation.text("callee")])
            if operation.name == "tt.call"
            else [operation]
        )
        if called is None:
            return None
        operations += called
    return operations if len(blocks) == 1 else None


def _only_operation(walker: Walker, owner: ir.Operation) -> tuple[str, str] | None:
    """Return the name and type of the function's one operation, if that combines its two arguments."""
    body = _body(walker, owner)
    if body is None or len(body) != 1 or len(owner.operands) != 1 or len(set(body[0].operands)) != 2:
        return None
    return (body[0].name, body[0].type.element) if body[0].results and body[0].results[0].users else None


def _apply(walker: Walker, owner: ir.Operation, operands: Sequence[Tile]) -> list[Tile]:
    """Apply the function to whole tiles, or to one lane after another if it could branch on their values."""
    code, shape, body = walker.code, operands[0].shape, _body(walker, owner)
    if body is not None and all(each.name.startswith(_ELEMENTWISE) for each in body):
        return [each.broadcast(shape) for each in _tiles(control.inline(walker, owner, operands))]
    returned = control.reachable(owner.regions[0])[-1].operations[-1].operands
    results = [
        code.copied(code.constant(walker.numbers.kind_of(each.type.element), 0).broadcast(shape)) for each in returned
    ]
    tables = [code.dense(each) for each in operands]
    with control.counting(code, *(code.constant("i32", each) for each in (0, math.prod(shape), 1))) as lane:
        values = _tiles(control.inline(walker, owner, [code.gather(each, lane) for each in tables]))
        for result, value in zip(results, values, strict=True):
            code.emit(
                f"put_{width_of(result.kind)}",
                result,
                [value, lane],
                line(1, 2),
                options=[result.size],
                follow="follow_put",
            )
    return results


def _tiles(values: Sequence[object]) -> list[Tile]:
    if not all(isinstance(each, Tile) for each in values):
        raise GapError("a reduction, a scan or a map of pointers")
    return [each for each in values if isinstance(each, Tile)]


def _along_axis(
    walker: Walker, name: str, tile: Tile, axis: int, result: Tile, *, follow: str, reverse: bool = False
) -> None:
    length, columns, rows = tile.shape[axis], math.prod(tile.shape[axis + 1 :]), math.prod(tile.shape[:axis])
    axes = [(columns, (1, 1)), (rows, (result.size // rows, length * columns))]
    instruction = walker.code.emit(
        name, result, [walker.code.dense(tile)], axes, options=[length, reverse], follow=follow
    )
    instruction.depth = length


def _reduce(walker: Walker, operation: ir.Operation, *operands: Tile) -> list[Tile]:
    """Like a GPU, combine in a tree."""
    walker.code.barrier()  # the threads exchange their parts behind one
    axis, tiles, only = operation.integer("axis"), _tiles(operands), _only_operation(walker, operation)
    name = only and (_SUMS.get(only) or (None if tiles[0].kind == "f64" else _EXTREMES.get(only)))
    if name:
        result = Tile.new(tiles[0].kind, operation.type.shape)
        _along_axis(walker, f"reduce_{name}_{result.kind}", tiles[0], axis, result, follow="follow_reduction")
        return [result]
    while half := tiles[0].shape[axis] // 2:
        tiles = _apply(walker, operation, [each.sliced(axis, first, half, 2) for first in range(2) for each in tiles])
    return [each.without_axis(axis) for each in tiles]


def _scan(walker: Walker, operation: ir.Operation, *operands: Tile) -> list[Tile]:
    """Combine each element with the one 1 before it, then 2, then 4, and so on."""
    code, axis, reverse, tiles = walker.code, operation.integer("axis"), operation.flag("reverse"), _tiles(operands)
    code.barrier()
    if _only_operation(walker, operation) in _SUMS:
        result = Tile.new(tiles[0].kind, tiles[0].shape)
        _along_axis(walker, f"scan_add_{result.kind}", tiles[0], axis, result, follow="follow_scan", reverse=reverse)
        return [result]
    length, distance = tiles[0].shape[axis], 1
    while distance < length:
        earlier, later = (distance, 0) if reverse else (0, distance)
        count = length - distance
        combined = _apply(
            walker, operation, [each.sliced(axis, first, count) for first in (earlier, later) for each in tiles]
        )
        tiles = [code.copied(each) for each in tiles]
        for tile, part in zip(tiles, combined, strict=True):
            code.copy(tile.sliced(axis, later, count), part)
        distance *= 2
    return tiles


def _map(walker: Walker, operation: ir.Operation, *operands: Tile) -> list[Tile]:
    """The function takes `pack` neighbours of each operand, and returns as many for each result."""
    code, pack, shape = walker.code, operation.integer("pack", 1), operation.type.shape
    groups = [code.reshape(each, (each.size // pack, pack)) for each in _tiles(operands)]
    parts = iter(_apply(walker, operation, [each.sliced(1, at, 1) for each in groups for at in range(pack)]))
    results = [Tile.new(walker.numbers.kind_of(each.type.element), groups[0].shape) for each in operation.results]
    for result in results:
        for at in range(pack):
            code.copy(result.sliced(1, at, 1), next(parts))
    return [code.reshape(each, shape) for each in results]


RULES: dict[str, Rule] = {"tt.reduce": _reduce, "tt.scan": _scan, "tt.map_elementwise": _map}
