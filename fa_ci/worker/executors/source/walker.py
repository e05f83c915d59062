"""Walks the IR, and has each operation translated by its row of a table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fa_ci.worker.executors.source import doubts, ir, variables
from fa_ci.worker.executors.source.code import Code
from fa_ci.worker.executors.source.indices import Indices
from fa_ci.worker.executors.source.numbers import Numbers
from fa_ci.worker.executors.source.pointers import Source, Value
from fa_ci.worker.executors.source.programs import Errand, HostCall
from fa_ci.worker.executors.source.tiles import Tile
from fa_ci.worker.tracebacks.places import Place

# It gets the walker, the operation and its operands. It returns the result, a list of them, or None.
Rule = Callable[..., Any]
_MOVES = ("tt.splat", "tt.broadcast", "tt.expand_dims")


class GapError(Exception):
    """A rule has met what cannot be emulated. That stops a launch only if a program comes there."""


@dataclass(frozen=True)
class Settings:
    """All that decides what a kernel computes, beside its IR."""

    vendor: str
    release: tuple[int, int]  # of Triton
    has_tf32: bool
    fused_types: frozenset[str]  # in which a product and a sum are rounded once
    is_exact: bool
    foreign_folders: tuple[str, ...]  # whose lines are not the package's
    enum_names: Mapping[str, Mapping[int, str]]  # Triton's numbers change from release to release
    library_function: Callable[[str], str | None]  # the name that Triton gives to a symbol of libdevice


@dataclass
class Product:
    factors: tuple[Tile, Tile]
    stretch: int


@dataclass
class Walker:
    module: ir.Module
    settings: Settings
    rules: Mapping[str, Rule]
    code: Code = field(default_factory=Code)
    values: dict[ir.Value, Value] = field(default_factory=dict)
    places: dict[Place | None, int] = field(default_factory=lambda: {None: 0})
    blocks: dict[int, tuple[int, ...]] = field(default_factory=dict)  # as in `Program`
    products: dict[Tile, Product] = field(default_factory=dict)
    levels: dict[Value, int] = field(default_factory=dict)
    loop_depth: int = 0
    written: Source = field(default_factory=Source)
    while_depth: int = 0
    can_order: bool = False
    can_loop_forever: bool = False
    makes_descriptors: bool = False
    is_doubtful: bool = False

    def __post_init__(self) -> None:
        self.numbers = Numbers(self.code, self.settings.is_exact)
        self.indices = Indices(self.code)
        self._place_by_location: dict[str, int] = {}

    def walk(self, block: ir.Block, arguments: Sequence[Value] = ()) -> list[Value]:
        """Translate a block but for its last operation, and return that one's operands."""
        self.values.update(zip(block.arguments, arguments, strict=True))
        outer_place = self.code.place
        self._note_visits(block)
        for operation in block.operations[:-1]:
            self.code.place = self.place_of(operation) or outer_place  # in Triton's own functions, it is the caller's
            self._translate(operation)
        self.code.place = outer_place
        return [self.values[each] for each in block.operations[-1].operands]

    def _note_visits(self, block: ir.Block) -> None:
        if places := {self.place_of(each) for each in block.operations[:-1]} - {0}:
            observation = len(self.indices.observations)
            self.indices.observations.append(self.code.emit("visit", options=[observation], has_effect=True))
            self.blocks[observation] = tuple(places)

    def _translate(self, operation: ir.Operation) -> None:
        operands = [self.values[each] for each in operation.operands]
        self.is_doubtful |= doubts.is_doubtful(operation, self.settings.vendor, self.settings.release)
        try:
            if operation.name not in self.rules:
                raise GapError(f"Triton's operation {operation.name}")
            results = self.rules[operation.name](self, operation, *operands)
        except GapError as gap:
            self.ask_host(HostCall(Errand.REFUSE, str(gap)))
            results = [variables.new(self.numbers, each.type) for each in operation.results]
        if results is None:
            return
        if not isinstance(results, list):
            self.indices.follow(operation, operands, results)
            results = [results]
        self.values.update(zip(operation.results, results, strict=True))
        is_pure = operation.name.startswith(("arith.", "math.")) or operation.name in _MOVES
        level = max(map(self.level_of, operands), default=0) if is_pure else self.loop_depth
        for result in results:
            self.levels.setdefault(result, level)

    def level_of(self, value: Value) -> int:
        """Count the loops that the compiler computes a value in. It moves what it can out of them."""
        return self.levels.get(value, self.loop_depth)

    def ask_host(self, call: HostCall, operands: Sequence[Tile] = ()) -> None:
        self.code.emit("host_call", None, operands, options=[self.code.add_host_call(call)], has_effect=True)

    def assign(self, to: Sequence[Value], values: Sequence[Value]) -> None:
        variables.assign(self.code, to, values)
        self.indices.hand_on(to, values)

    def enum_name(self, operation: ir.Operation, attribute: str, enum: str) -> str:
        """Return "" if the operation does not have the attribute."""
        return self.settings.enum_names[enum][operation.integer(attribute)] if attribute in operation.attributes else ""

    def place_of(self, operation: ir.Operation) -> int:
        """Return 0 for a line that is not the package's."""
        if operation.location not in self._place_by_location:
            found = self.module.line_of(operation.location)
            place = Place(*found) if found and not found[0].startswith(self.settings.foreign_folders) else None
            self._place_by_location[operation.location] = self.places.setdefault(place, len(self.places))
        return self._place_by_location[operation.location]
