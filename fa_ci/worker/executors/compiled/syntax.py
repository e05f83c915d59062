"""Reads as much of LLVM's text format as the translation needs."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from fa_ci.worker.executors.compiled.literals import FLOAT_BITS, with_exact_floats

# The descriptor of a buffer is a pointer of 128 bits, which the host holds as an integer.
DESCRIPTOR = "i128"
_TYPE = (
    r"(?:<\d+ x [^>]+>|\{[^}]+\}|\[[^\]]+\]+|ptr addrspace\(\d\)|(?:ptr|i\d+|half|bfloat|float|double|void|metadata)\b)"
)
_NAME = r'(?:"[^"]*"|[\w.$-]+)'

_ATTRIBUTE = re.compile(
    r" (?:noundef|nonnull|inreg|readonly|readnone|writeonly|nocapture|nofree|noalias|signext|zeroext|returned|align \d+"
    r"|(?:range|captures|nofpclass|dereferenceable\w*)\([^)]*\))(?![\w.])"
)
_METADATA = re.compile(r",? ![\w.]+ !\d+| #\d+")
_DEBUG_LOCATION = re.compile(r"!dbg !(\d+)")
_DEFINITION = re.compile(rf"define .*?({_TYPE}) @({_NAME})\((.*)")
_LABEL = re.compile(rf"({_NAME}):")
_ASSIGNMENT = re.compile(rf"\s+(?:(%{_NAME}) = )?(?:\w*tail )?(\w+) ?(.*)")
_CALL = re.compile(rf'(?:\w+ )*?({_TYPE}) (?:@({_NAME})|asm (?:\w+ )*"([^"]*)", "[^"]*")\((.*)')
_OPERAND = re.compile(rf"({_TYPE}) ?(.*)")
_ORDERING = re.compile(
    r'\b(atomic|volatile|weak) | (syncscope\("[^"]*"\)|unordered|monotonic|acquire|release|acq_rel|seq_cst)|, align \d+'
)
_BRACKET_OR_COMMA = re.compile(r"[,(<\[{)>\]}]")
VALUE = re.compile(rf"%{_NAME}")


@dataclass(frozen=True)
class Operand:
    type: str
    value: str

    def __str__(self) -> str:
        return f"{self.type} {self.value}"


@dataclass
class Operation:
    """A call, or an instruction that may need a stand-in. Inline assembly is named `asm` and its text."""

    name: str
    result: str
    operands: list[Operand]


@dataclass
class Instruction:
    text: str  # all but the name that it assigns
    opcode: str
    assigns: str | None = None
    location: int = 0  # the number of its debug location
    operation: Operation | None = None


@dataclass
class Function:
    name: str
    result: str
    parameters: list[Operand]
    is_the_kernel: bool
    blocks: dict[str, list[Instruction]] = field(default_factory=dict)  # the first has the label ""


@dataclass
class Module:
    globals: list[str]
    functions: list[Function]


def read(text: str) -> Module:
    text = re.sub(r"^@global_smem = .*", "", text, flags=re.MULTILINE)
    text = text.replace("@global_smem", "null").replace("ptr addrspace(8)", DESCRIPTOR)
    module, lines = Module([], []), iter(text.splitlines())
    for line in lines:
        if line.startswith(("@", "%")):
            module.globals.append(line if ' c"' in line else _METADATA.sub("", with_exact_floats(line)))
        elif found := _DEFINITION.match(_ATTRIBUTE.sub("", line)):
            function = Function(found[2], found[1], operands_in(found[3]), is_the_kernel="amdgpu_kernel" in line)
            _read_body(function, lines)
            module.functions.append(function)
    return module


def _read_body(function: Function, lines: Iterator[str]) -> None:
    block = function.blocks[""] = []
    for line in iter(lambda: next(lines), "}"):
        if label := _LABEL.match(line):
            block = function.blocks[label[1]] = []
        elif line.strip() and not line.lstrip().startswith(("#dbg", ";")):
            while line.startswith("  switch") and "]" not in line:  # its cases have lines of their own
                line += next(lines)
            block.append(_instruction(line))


def _instruction(line: str) -> Instruction:
    location = _DEBUG_LOCATION.search(line)
    found = _ASSIGNMENT.fullmatch(with_exact_floats(_METADATA.sub("", line)))
    if found is None:
        raise ValueError(f"this is no instruction: {line}")
    assigns, opcode, rest = found.groups()
    rest = _ATTRIBUTE.sub("", f" {rest}")[1:].removeprefix("fastcc ") if opcode == "call" else rest
    operation = _READERS[opcode](opcode, rest) if opcode in _READERS else None
    text = f"{opcode} {rest.replace('fastcc ', '')}"
    return Instruction(text, opcode, assigns, int(location[1]) if location else 0, operation)


def _read_call(opcode: str, rest: str) -> Operation:
    found = _CALL.match(rest)
    if found is None:
        return Operation("a call through a pointer or with variable arguments", "void", [])
    assembly = " ".join(re.sub(r"\\0[9A]", " ", found[3] or "").split())
    return Operation(found[2] or f"asm {assembly}", found[1], operands_in(found[4]))


def _read_access(opcode: str, rest: str) -> Operation:
    rest = _ORDERING.sub("", rest)
    if opcode == "atomicrmw":
        update, _, rest = rest.partition(" ")
        opcode = f"{opcode} {update}"
    operands = operands_in(rest)
    if opcode == "load":
        return Operation(opcode, operands[0].type, operands[1:])
    result = {"store": "void", "cmpxchg": f"{{ {operands[1].type}, i1 }}"}.get(opcode, operands[1].type)
    return Operation(opcode, result, operands)


def _read_division(opcode: str, rest: str) -> Operation:
    dividend, divisor = _split(rest.removeprefix("exact "))
    (first,) = operands_in(dividend)
    return Operation(opcode, first.type, [first, Operand(first.type, divisor)])


def _read_cast(opcode: str, rest: str) -> Operation:
    value, _, result = rest.rpartition(" to ")
    return Operation(opcode, result, operands_in(value))


_READERS = {
    "call": _read_call,
    "fence": lambda opcode, rest: Operation(f"fence {rest}", "void", []),
    **dict.fromkeys(("load", "store", "atomicrmw", "cmpxchg"), _read_access),
    **dict.fromkeys(("sdiv", "udiv", "srem", "urem"), _read_division),
    **dict.fromkeys(("fptosi", "fptoui", "addrspacecast"), _read_cast),
}


def _split(text: str) -> list[str]:
    """Split at the commas outside all brackets, up to a bracket that closes none."""
    parts, start, depth = [], 0, 0
    for mark in _BRACKET_OR_COMMA.finditer(text):
        depth += (mark[0] in "(<[{") - (mark[0] in ")>]}")
        if depth < 0 or (depth == 0 and mark[0] == ","):
            parts.append(text[start : mark.start()])
            start = mark.end()
        if depth < 0:
            break
    else:
        parts.append(text[start:])
    return [each.strip() for each in parts if each.strip()]


def operands_in(text: str, shared_type: str | None = None) -> list[Operand]:
    """Read a list of operands, each of which has its own type unless `shared_type` is given."""
    if shared_type:
        return [Operand(shared_type, each) for each in _split(text)]
    operands = []
    for part in _split(text):
        found = _OPERAND.fullmatch(part)
        if found is None:
            raise ValueError(f"this is no operand: {part}")
        operands.append(Operand(found[1], found[2]))
    return operands


@functools.cache
def elements_of(kind: str) -> tuple[int, str]:
    """Return the length of a vector and the type of its elements. A scalar counts as one."""
    found = re.fullmatch(r"<(\d+) x (.+)>", kind)
    return (int(found[1]), found[2]) if found else (1, kind)


def bits_of(kind: str) -> int:
    count, element = elements_of(kind)
    return count * (64 if element.startswith("ptr") else FLOAT_BITS.get(element) or int(element[1:]))


def bytes_of(kind: str) -> int:
    return math.ceil(bits_of(kind) / 8)
