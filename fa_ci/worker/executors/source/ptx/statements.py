"""Runs PTX's statements. An instruction that has no row in a table is a gap, by its name."""

from fa_ci.worker.executors.source.ptx import converting, floats, integers
from fa_ci.worker.executors.source.ptx.registers import FLOATS, Instruction, Registers, bits_in, lanes_of
from fa_ci.worker.executors.source.ptx.syntax import Statement, statements
from fa_ci.worker.executors.source.tiles import Tile

_HINTS = ("griddepcontrol",)  # on the overlap of launches, which run in order here
_LOGIC = ("and", "or", "xor")


def run(registers: Registers, text: str) -> None:
    for statement in statements(text):
        if statement.name in _HINTS:
            continue
        if not statement.types:
            raise statement.gap()
        of_the_type = floats.INSTRUCTIONS if _is_float(statement.types[0]) else integers.INSTRUCTIONS
        instruction = _OF_ANY_TYPE.get(statement.name) or of_the_type.get(statement.name)
        if instruction is None:
            raise statement.gap()
        results = instruction(registers, statement)
        registers.write(statement, results if isinstance(results, list) else [results])


def _is_float(ptx_type: str) -> bool:
    return lanes_of(ptx_type)[0] in FLOATS


def _move(registers: Registers, statement: Statement) -> Tile:
    statement.allow(())
    return registers.bits(statement.operands[1], statement.types[0])


def _select(registers: Registers, statement: Statement) -> Tile:
    if_true, if_false = (registers.bits(each, statement.types[0]) for each in statement.operands[1:3])
    return registers.code.select(registers.bits(statement.operands[3], "pred"), if_true, if_false)


def _select_by_sign(registers: Registers, statement: Statement) -> Tile:
    statement.allow(())
    code, sign = registers.code, registers.number(statement.operands[3], statement.types[1])
    if_true, if_false = (registers.bits(each, statement.types[0]) for each in statement.operands[1:3])
    return code.select(code.compare("less_or_equal", code.constant(sign.kind, 0), sign), if_true, if_false)


def _set_predicates(registers: Registers, statement: Statement) -> list[Tile]:
    """Return whether the relation holds, and whether it does not. Each can be combined with another predicate."""
    code, ptx_type = registers.code, statement.types[-1]
    family = floats if _is_float(ptx_type) else integers
    statement.allow((*family.RELATIONS, *_LOGIC, "ftz"))
    if lanes_of(ptx_type)[1] > 1:
        raise statement.gap()
    first, second = (registers.number(each, ptx_type) for each in statement.operands[1:3])
    holds = family.compare(registers, statement, statement.modifiers[0], first, second)
    results = [holds, code.compute("xor", holds, 1)]
    for logic in set(statement.modifiers) & set(_LOGIC):
        results = [code.compute(logic, each, registers.bits(statement.operands[3], "pred")) for each in results]
    return results


def _set(registers: Registers, statement: Statement) -> Tile:
    """True is 1.0 as a float, and all ones as an integer."""
    to = statement.types[0]
    if bits_in(to) != 32 or lanes_of(to)[1] > 1:
        raise statement.gap()
    true = registers.bits("1.0" if _is_float(to) else "-1", to)
    return registers.code.select(_set_predicates(registers, statement)[0], true, 0)


_OF_ANY_TYPE: dict[str, Instruction] = {
    "mov": _move,
    "selp": _select,
    "slct": _select_by_sign,
    "setp": _set_predicates,
    "set": _set,
    "cvt": converting.convert,
}
