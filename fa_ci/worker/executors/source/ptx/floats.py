"""PTX's instructions on floats. An approximate one is computed as the exact one."""

import functools
from collections.abc import Callable

from fa_ci.worker.executors.source.code import Code
from fa_ci.worker.executors.source.numbers import BITS
from fa_ci.worker.executors.source.ptx.registers import Instruction, Registers, element_of
from fa_ci.worker.executors.source.ptx.syntax import Statement
from fa_ci.worker.executors.source.tiles import Tile

_LEAST_NORMAL = {"f16": 2.0**-14, "bf16": 2.0**-126, "f32": 2.0**-126, "f64": 2.0**-1022}


def flushed(code: Code, tile: Tile, element: str) -> Tile:
    is_subnormal = code.compare("less", code.compute("absolute", tile), _LEAST_NORMAL[element])
    return code.select(is_subnormal, code.compute("multiply", tile, 0), tile)


def limited(code: Code, tile: Tile, statement: Statement) -> Tile:
    if "sat" in statement.modifiers:
        return code.compute("minimum", code.compute("maximum", tile, 0), 1)
    return code.compute("maximum_or_nan", tile, 0) if "relu" in statement.modifiers else tile


def _instruction(compute: Callable[..., Tile], *modifiers: str, is_fused: bool = False) -> Instruction:
    def run(registers: Registers, statement: Statement) -> Tile:
        statement.allow(("rn", "ftz", "approx", "full", "sat", "relu", *modifiers))
        code, numbers, ptx_type = registers.code, registers.numbers, statement.types[0]
        element, flushes, results = element_of(ptx_type), "ftz" in statement.modifiers, []
        for given in zip(*(registers.floats(each, ptx_type) for each in statement.operands[1:]), strict=True):
            operands = [flushed(code, each, element) if flushes else each for each in given]
            if is_fused and BITS[element] < 32:
                operands = [numbers.rounded(each, "f64") for each in operands]
            result = limited(code, numbers.rounded(compute(code, statement, *operands), element), statement)
            results.append(numbers.to_bits(flushed(code, result, element) if flushes else result, element))
        return registers.joined(results, BITS[element])

    return run


def _plain(operation: str, *, is_fused: bool = False) -> Instruction:
    return _instruction(lambda code, statement, *operands: code.compute(operation, *operands), is_fused=is_fused)


def _extreme(operation: str) -> Instruction:
    def compute(code: Code, statement: Statement, *operands: Tile) -> Tile:
        name = f"{operation}_or_nan" if "NaN" in statement.modifiers else operation
        compared = [code.compute("absolute", each) if "abs" in statement.modifiers else each for each in operands]
        result = functools.reduce(functools.partial(code.compute, name), compared)
        if "xorsign" not in statement.modifiers:
            return result
        signs = code.compute("xor", *(each.as_kind("i32") for each in operands))
        return _copy_sign(code, statement, signs, result)

    return _instruction(compute, "NaN", "abs", "xorsign")


def _reciprocal(code: Code, statement: Statement, tile: Tile) -> Tile:
    return code.compute("divide", code.constant(tile.kind, 1), tile)


def _copy_sign(code: Code, statement: Statement, sign: Tile, size: Tile) -> Tile:
    size = code.compute("absolute", size)
    is_negative = code.compare("less", sign.as_kind("i64" if sign.kind == "f64" else "i32"), 0)
    return code.select(is_negative, code.compute("negate", size), size)


def _test(registers: Registers, statement: Statement) -> Tile:
    statement.allow(("finite", "infinite", "number", "notanumber"))
    code, (tile,) = registers.code, registers.floats(statement.operands[1], statement.types[0])
    question = statement.modifiers[0]
    if question in ("number", "notanumber"):
        return code.compare("equal" if question == "number" else "unequal", tile, tile)
    return code.compare("less" if question == "finite" else "equal", code.compute("absolute", tile), float("inf"))


def compare(registers: Registers, statement: Statement, relation: str, first: Tile, second: Tile) -> Tile:
    """A relation that ends in `u`, such as `ltu`, also holds if an operand is NaN."""
    code = registers.code
    if "ftz" in statement.modifiers:
        first, second = (flushed(code, each, element_of(statement.types[-1])) for each in (first, second))
    has_nan = code.compute("or", code.compare("unequal", first, first), code.compare("unequal", second, second))
    if relation in ("nan", "num"):
        return code.compute("xor", has_nan, relation == "num")
    less, greater = code.compare("less", first, second), code.compare("less", second, first)
    equal = code.compare("equal", first, second)
    either = {
        "eq": (equal, equal),
        "ne": (less, greater),
        "lt": (less, less),
        "gt": (greater, greater),
        "le": (less, equal),
        "ge": (greater, equal),
    }
    holds = code.compute("or", *either[relation[:2]])
    return code.compute("or", holds, has_nan) if relation.endswith("u") else holds


RELATIONS = ("nan", "num", *(name + ending for name in ("eq", "ne", "lt", "le", "gt", "ge") for ending in ("", "u")))
INSTRUCTIONS: dict[str, Instruction] = {
    "add": _plain("add"),
    "sub": _plain("subtract"),
    "mul": _plain("multiply"),
    "div": _plain("divide"),
    "fma": _plain("multiply_add", is_fused=True),
    "mad": _plain("multiply_add", is_fused=True),
    "abs": _plain("absolute"),
    "neg": _plain("negate"),
    "min": _extreme("minimum"),
    "max": _extreme("maximum"),
    "rcp": _instruction(_reciprocal),
    "ex2": _plain("exp2"),
    "lg2": _plain("log2"),
    **{name: _plain(name) for name in ("sqrt", "rsqrt", "sin", "cos", "tanh")},
    "copysign": _instruction(_copy_sign),
    "testp": _test,
}
