"""Values that get their contents from more than one place: those that a loop carries, or that branches give."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fa_ci.worker.executors.source.code import Code
from fa_ci.worker.executors.source.ir import Type
from fa_ci.worker.executors.source.numbers import Numbers
from fa_ci.worker.executors.source.pointers import Pointer, Source, Value, Window
from fa_ci.worker.executors.source.tiles import Tile


def new(numbers: Numbers, of_type: Type) -> Value:
    if of_type.pointee is None:
        return Tile.new(numbers.kind_of(of_type.element), of_type.shape)
    pointer = Pointer(Tile.new("i64", of_type.shape), Source())
    if not of_type.pointee.shape:
        return pointer
    sizes, strides, corner = (tuple(Tile.new("i64", ()) for _ in of_type.pointee.shape) for _ in range(3))
    return Window(pointer, sizes, strides, corner, Tile.new("i32", ()))


def with_the_offsets_of(pointer: Pointer) -> Pointer:
    """Make a variable for pointers that all move by the same steps, so that only their base changes."""
    base = Tile.new("i64", pointer.base.compact().shape).broadcast(pointer.base.shape)
    return replace(pointer, base=base, source=Source())


def assign(code: Code, variables: Sequence[Value], values: Sequence[Value]) -> None:
    """Assign all at once, as in `a, b = b, a`."""
    pairs = [
        pair for each in zip(variables, values, strict=True) for pair in _tiles(code, *each) if pair[0] is not pair[1]
    ]
    overwritten = {to.register for to, _ in pairs}
    pairs = [(to, code.copied(tile.compact()) if tile.register in overwritten else tile) for to, tile in pairs]
    for to, tile in pairs:
        code.copy(to, tile)


def _tiles(code: Code, variable: Value, value: Value) -> Iterator[tuple[Tile, Tile]]:
    if isinstance(variable, Window) and isinstance(value, Window):
        yield from _tiles(code, variable.pointer, value.pointer)
        yield from zip(variable.numbers, value.numbers, strict=True)
    elif isinstance(variable, Pointer) and isinstance(value, Pointer):
        variable.source.others.append(value.source)
        yield variable.base, value.base if variable.offsets else value.addresses(code)
    else:
        assert isinstance(variable, Tile)
        assert isinstance(value, Tile)
        yield variable, value
