"""Follows indices that grow with the input, and their 32-bit factors, to the pointers that they are added to.

Which factors there are is known from the IR. Their values are observed while the kernel runs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fa_ci.worker.executors.reports import ScaledIndex
from fa_ci.worker.executors.source import ir
from fa_ci.worker.executors.source.code import Code, Instruction, line
from fa_ci.worker.executors.source.pointers import Pointer, Value
from fa_ci.worker.executors.source.programs import Factor, IndexUse, Program, Term
from fa_ci.worker.executors.source.tiles import Tile

# The terms of a value. With none, it is made of the kernel's integer arguments. A constant has no growth at all.
Growth = tuple[Term, ...]

OF_ARGUMENTS: Growth = ()
_PROGRAM_ID, _LOOP_INDEX, _LOADED_INDEX = (
    (Term(index),) for index in ("a program id", "a loop's index", "an index that it has loaded")
)
_MOST_TERMS = 12
_SUMS = frozenset({"arith.addi", "arith.subi", "arith.minsi", "arith.maxsi"})
_MOVES = frozenset({"tt.splat", "tt.broadcast", "tt.expand_dims", "arith.extsi", "arith.extui", "arith.trunci"})


@dataclass
class Indices:
    code: Code
    growth: dict[Value, Growth] = field(default_factory=dict)
    uses: list[IndexUse] = field(default_factory=list)
    observations: list[Instruction] = field(default_factory=list)

    def follow(self, operation: ir.Operation, operands: Sequence[Value], result: Value) -> None:
        if operation.name == "tt.addptr":
            self._note_use(*operands)
        elif isinstance(result, Tile) and (growth := self._growth_of(operation, operands, result)) is not None:
            self.growth[result] = growth

    def hand_on(self, variables: Sequence[Value], values: Sequence[Value]) -> None:
        for variable, value in zip(variables, values, strict=True):
            if value in self.growth and not self.growth.get(variable):
                self.growth[variable] = self.growth[value]

    def note_loop(self, index: Tile, bounds: Sequence[Value]) -> None:
        if any(bound in self.growth for bound in bounds):
            self.growth[index] = _LOOP_INDEX

    def _growth_of(self, operation: ir.Operation, operands: Sequence[Value], result: Tile) -> Growth | None:
        name = operation.name
        if name == "tt.get_program_id":
            return _PROGRAM_ID
        if name == "tt.load":
            return _LOADED_INDEX if operation.type.element == "i32" else None
        known = [self.growth[each] for each in operands if each in self.growth]
        if not known:
            return None
        if name in _MOVES:
            return known[0]
        if name in _SUMS:
            return tuple(dict.fromkeys(term for growth in known for term in growth))[:_MOST_TERMS]
        if name == "arith.muli":
            return self._of_product(operands, result)
        # The remainder of a division by a constant is small.
        if operands[0] in self.growth and (name == "arith.divsi" or (name == "arith.remsi" and len(known) == 2)):
            return _without_factors(known[0])
        return None

    def _of_product(self, operands: Sequence[Value], product: Tile) -> Growth:
        index, factor = operands if self.growth.get(operands[0]) else reversed(operands)
        assert isinstance(factor, Tile)
        terms = self.growth.get(index, OF_ARGUMENTS)
        if not terms or factor.constant == 1:
            return terms
        # What is scaled again in 64 bits was no offset before, whatever number it was multiplied by.
        if product.kind == "i64" or not factor.is_uniform or self.growth.get(factor):
            return _without_factors(terms)
        last, reach = (
            Factor(self._observe("observe_size", factor), factor in self.growth),
            self._observe("observe_size", product),
        )
        return tuple(Term(each.index, (*each.factors, last), reach) for each in terms)

    def _note_use(self, pointer: Value, steps: Value) -> None:
        terms = tuple(term for term in self.growth.get(steps, ()) if any(each.is_argument for each in term.factors))
        if not terms:
            return
        assert isinstance(pointer, Pointer)
        first = pointer.moved(lambda tile: tile.viewed((), ())).addresses(self.code)
        use = IndexUse(self.code.place, self._observe("observe_argument", first), terms)
        self.uses.append(use)
        wanted = [
            use.pointer,
            *(term.reach for term in terms),
            *(each.observation for term in terms for each in term.factors),
        ]
        for observation in wanted:
            self.observations[observation].has_effect = True

    def _observe(self, name: str, tile: Tile) -> int:
        tile, number = self.code.dense(tile.compact()), len(self.observations)
        self.observations.append(self.code.emit(name, None, [tile], line(tile.size, 1), options=[number]))
        return number


def _without_factors(growth: Growth) -> Growth:
    return tuple(dict.fromkeys(Term(each.index) for each in growth))


def scaled_indices(program: Program, observed: Sequence[int]) -> Iterator[ScaledIndex]:
    """Say what a launch has added to pointers. An observation that was never made is 0."""
    for use in program.index_uses:
        for term in use.terms if observed[use.pointer] else ():
            product, has_argument, strides = 1, False, []
            for factor in reversed(term.factors):
                product *= observed[factor.observation]
                has_argument |= factor.is_argument
                if has_argument:
                    strides.append(product)
            yield ScaledIndex(
                program.places[use.place], observed[use.pointer], term.index, tuple(strides), observed[term.reach]
            )
