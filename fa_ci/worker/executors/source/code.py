"""Collects the instructions of a program. Each names a function in `native`."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

from fa_ci.worker.executors.source.programs import HostCall
from fa_ci.worker.executors.source.tiles import Axis, Kind, Register, Shape, Tile, is_wide, merged_axes, width_of

_PACKING = {"f32": ("f", "I"), "f64": ("d", "Q")}


@dataclass(eq=False)
class Label:
    index: int = -1  # of the instruction that follows it


@dataclass(eq=False, slots=True)
class Instruction:
    name: str
    result: Tile | None
    operands: Sequence[Tile]
    axes: Sequence[Axis]  # from the innermost on; the result's stride comes first
    place: int
    options: Sequence[int] = ()
    follow: str = ""  # the function that hands taint on
    has_effect: bool = False  # else it is dropped if nothing uses its result
    target: Label | None = None
    depth: int = 1  # how many steps it takes for each lane


@dataclass
class Code:
    instructions: list[Instruction] = field(default_factory=list)
    host_calls: list[HostCall] = field(default_factory=list)
    constants: dict[tuple[bool, int], Register] = field(default_factory=dict)
    counting: Register = field(default_factory=lambda: Register(1, is_wide=False, is_fixed=True))  # 0, 1, 2, ...
    place: int = 0
    stretch: int = 0  # counts up at every label and jump

    # Values

    def constant(self, kind: Kind, value: float) -> Tile:
        if kind in _PACKING:
            as_float, as_bits = _PACKING[kind]
            return self.of_bits(kind, struct.unpack(as_bits, struct.pack(as_float, value))[0])
        return self.of_bits(kind, int(value))

    def of_bits(self, kind: Kind, bits: int) -> Tile:
        key = (is_wide(kind), bits % (1 << (64 if is_wide(kind) else 32)))
        if key not in self.constants:
            self.constants[key] = Register(1, is_wide(kind), is_fixed=True, bits=key[1])
        return Tile(kind, (), (), self.constants[key])

    def arange(self, count: int) -> Tile:
        self.counting.size = max(self.counting.size, count)
        return Tile("i32", (count,), (int(count > 1),), self.counting)

    # Instructions

    def emit(
        self,
        name: str,
        result: Tile | None = None,
        operands: Sequence[Tile] = (),
        axes: Sequence[Axis] = (),
        *,
        options: Sequence[int] = (),
        follow: str = "",
        has_effect: bool = False,
    ) -> Instruction:
        instruction = Instruction(name, result, operands, axes, self.place, options, follow, has_effect)
        self.instructions.append(instruction)
        return instruction

    def apply(
        self, name: str, kind: Kind, *operands: Tile, follow: str = "follow_elementwise", options: Sequence[int] = ()
    ) -> Tile:
        """Apply an elementwise operation. Along an axis where no operand varies, it is computed once."""
        if len(operands) == 1 and not operands[0].compact().is_dense:
            tile = operands[0]  # a transposed one is taken in the order of its lanes
            order = sorted(range(len(tile.shape)), key=lambda axis: -tile.strides[axis])
            if tile.permuted(order).compact().is_dense:
                result = self.apply(name, kind, tile.permuted(order), follow=follow, options=options)
                return result.permuted([order.index(axis) for axis in range(len(order))])
        shape = broadcast_shape(operands)
        tiles = [each.broadcast(shape) for each in operands]
        varying = tuple(size if any(each.strides[axis] for each in tiles) else 1 for axis, size in enumerate(shape))
        innermost = max((axis for axis, size in enumerate(varying) if size > 1), default=None)
        if innermost is not None:
            tiles = [each if each.strides[innermost] <= 1 else self.packed(each) for each in tiles]
        result = Tile.new(kind, varying)
        axes = merged_axes(varying, [each.strides for each in (result, *tiles)])
        self.emit(name, result, tiles, axes, options=options, follow=follow)
        return result.broadcast(shape)

    def compute(self, operation: str, first: Tile, *others: Tile | float) -> Tile:
        """Apply the version of an operation for the operands' kind, which its result has too."""
        return self.apply(f"{operation}_{first.kind}", first.kind, first, *self._tiles(first.kind, others))

    def compare(self, operation: str, first: Tile, second: Tile | float) -> Tile:
        return self.apply(f"{operation}_{first.kind}", "i32", first, *self._tiles(first.kind, [second]))

    def both(self, first: Tile, second: Tile) -> Tile:
        """Combine two masks. Where one is surely false, so is the result, whatever the other came from."""
        return self.apply("and_i32", "i32", first, second, follow="follow_unless_decided_i32")

    def select(self, condition: Tile, if_true: Tile, if_false: Tile | float) -> Tile:
        (other,) = self._tiles(if_true.kind, [if_false])
        return self.apply(
            f"select_{width_of(if_true.kind)}", if_true.kind, condition, if_true, other, follow="follow_select"
        )

    def _tiles(self, kind: Kind, values: Sequence[Tile | float]) -> list[Tile]:
        return [each if isinstance(each, Tile) else self.constant(kind, each) for each in values]

    def apply_to_all_lanes(self, name: str, kind: Kind, *operands: Tile, options: Sequence[int] = ()) -> Tile:
        """Apply an operation that takes dense operands as one line."""
        shape = broadcast_shape(operands)
        result, tiles = Tile.new(kind, shape), [self.dense(each.broadcast(shape)) for each in operands]
        self.emit(name, result, tiles, line(result.size, len(tiles)), options=options, follow="follow_elementwise")
        return result

    def gather(self, table: Tile, lanes: Tile) -> Tile:
        """Look lanes up by their number in a table."""
        result = Tile.new(table.kind, lanes.shape)
        operands, axes = [self.dense(table), self.dense(lanes)], line(lanes.size, 2)
        self.emit(
            f"gather_{width_of(table.kind)}", result, operands, axes, options=[table.size], follow="follow_gather"
        )
        return result

    def add_host_call(self, call: HostCall) -> int:
        self.host_calls.append(call)
        return len(self.host_calls) - 1

    # Moves

    def copy(self, to: Tile, source: Tile) -> None:
        to, source = to.compact(), source.broadcast(to.shape)
        axes = merged_axes(to.shape, [to.strides, source.strides])
        self.emit(f"copy_{width_of(to.kind)}", to, [source], axes, follow="follow_copy")

    def copied(self, tile: Tile) -> Tile:
        result = Tile.new(tile.kind, tile.shape)
        self.copy(result, tile)
        return result

    def dense(self, tile: Tile) -> Tile:
        return tile if tile.is_dense else self.copied(tile)

    def packed(self, tile: Tile) -> Tile:
        """Make it dense but for its broadcasts."""
        return self.dense(tile.compact()).broadcast(tile.shape)

    def reshape(self, tile: Tile, shape: Shape) -> Tile:
        return tile.reshaped(shape) or self.reshape(self.copied(tile), shape)

    def as_matrix(self, tile: Tile) -> Tile:
        """Merge all axes but the last, along which the stride is then 0 or 1."""
        *outer, columns = tile.shape or (1,)
        rows = math.prod(outer)
        if not tile.varies_along_rows:
            column = tile.sliced(len(outer), 0, 1) if tile.shape else tile
            return self.reshape(column, (rows, 1)).broadcast((rows, columns))
        return self.reshape(tile if tile.strides[-1] == 1 else self.packed(tile), (rows, columns))

    # Control

    def put_label(self, label: Label) -> Label:
        label.index = len(self.instructions)
        self.stretch += 1
        return label

    def jump(self, target: Label, unless: Tile | None = None) -> None:
        name, operands = ("jump_unless", [unless]) if unless else ("jump", [])
        self.emit(name, None, operands, has_effect=True).target = target
        self.stretch += 1

    def barrier(self) -> None:
        """Note that the program's threads wait for each other here."""
        self.emit("barrier", has_effect=True)


def line(count: int, operands: int) -> list[Axis]:
    return [(count, (1,) * (1 + operands))]


def broadcast_shape(tiles: Sequence[Tile]) -> Shape:
    shape = tiles[0].shape
    for tile in tiles[1:]:
        if tile.shape != shape:
            rank = max(len(shape), len(tile.shape))
            shape = tuple(map(max, *((1,) * (rank - len(each)) + each for each in (shape, tile.shape))))
    return shape
