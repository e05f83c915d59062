"""Cuts PTX into statements."""

import ast
import operator
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from fa_ci.worker.executors.source.walker import GapError

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_STATEMENT = re.compile(r"[\s{};]*(?:@(!?[\w%$]+)\s+)?([\w.:]+)\s*([^;]*);?")
_OPERAND = re.compile(r"\{[^}]*\}|[^,\s][^,]*")
_TYPE = re.compile(r"pred|[bsu](8|16|32|64)|(b?f16|f32|e4m3|e5m2|e2m1|ue8m0|[su]16)(x[24])?|f64|tf32")
_OPERATORS: dict[type, Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.Invert: operator.invert,
    ast.USub: operator.neg,
}


@dataclass(frozen=True)
class Statement:
    """`@!p add.rn.f32 d, a, b` has the guard `!p`, the name `add`, the modifier `rn` and the type `f32`."""

    guard: str
    opcode: str
    operands: list[str]

    @property
    def name(self) -> str:
        return self.opcode.partition(".")[0]

    @property
    def types(self) -> list[str]:
        return [each for each in self.opcode.split(".")[1:] if _TYPE.fullmatch(each)]

    @property
    def modifiers(self) -> list[str]:
        return [each for each in self.opcode.split(".")[1:] if not _TYPE.fullmatch(each)]

    def allow(self, modifiers: Collection[str]) -> None:
        """A modifier that is not known could change the result."""
        if not set(self.modifiers) <= set(modifiers):
            raise self.gap()

    def gap(self) -> GapError:
        return GapError(f"the instruction {self.opcode} in inline assembly")


def statements(text: str) -> Iterator[Statement]:
    """Declarations are left out, since a register exists once it is written, and so are the braces of scopes."""
    for guard, opcode, operands in _STATEMENT.findall(_COMMENT.sub("", text)):
        if not opcode.startswith(".reg"):
            yield Statement(guard, opcode, [each.strip() for each in _OPERAND.findall(operands)])


def whole_number(text: str) -> int:
    """Work out a constant such as `(0xF0 & 0xCC) | 0xAA`. These operators bind in PTX as they do in Python."""

    def value_of(node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.UnaryOp() if type(node.op) in _OPERATORS:
                return _OPERATORS[type(node.op)](value_of(node.operand))
            case ast.BinOp() if type(node.op) in _OPERATORS:
                return _OPERATORS[type(node.op)](value_of(node.left), value_of(node.right))
        raise SyntaxError

    try:
        return value_of(ast.parse(text, mode="eval").body)
    except SyntaxError:
        raise GapError(f"the operand {text} in inline assembly") from None
