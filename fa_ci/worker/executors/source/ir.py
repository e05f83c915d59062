"""Reads MLIR's generic form, in which every operation is written alike:

%result = "name"(%operands)[^successors] <{properties}> ({regions}) {attributes} : (types) -> types loc(#place)
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_STRING = r'"(?:[^"\\]|\\.)*"'
_HEAD = re.compile(r'(?:(%.*?) = )?"([\w.]+)"\(([^)]*)\)(?:\[([^\]]*)\])?(.*)')
_TAIL = re.compile(r"(.*) : \(.*?\) -> \(?(.*?)\)? loc\((.*)\)")
_ATTRIBUTE = re.compile(rf"([\w.]+) = (@?{_STRING}|\w+<[^>]*>|[^,}} ]+)")
_BLOCK_ARGUMENT = re.compile(r"(%[^:]+): (.+?) loc\(")
_LINE_IN_A_FILE = re.compile(rf"({_STRING}):(\d+):")

POINTER, DESCRIPTOR = "ptr", "tensordesc"


@dataclass(frozen=True)
class Type:
    """A scalar has the shape (). A block pointer and a descriptor are scalars whose `pointee` has a shape."""

    element: str
    shape: tuple[int, ...] = ()
    pointee: Type | None = None
    is_unsigned: bool = False  # only the integers of a descriptor say so


@dataclass(eq=False)
class Value:
    type: Type = Type("")
    source: Operation | None = None  # None for a block's argument
    users: list[Operation] = field(default_factory=list)


@dataclass(eq=False)
class Block:
    label: str
    arguments: list[Value] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)


@dataclass(eq=False)
class Operation:
    name: str
    operands: list[Value]
    successors: list[str]
    results: list[Value] = field(default_factory=list)
    regions: list[list[Block]] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)
    location: str = ""

    @property
    def type(self) -> Type:
        return self.results[0].type

    def integer(self, name: str, default: int = 0) -> int:
        return int(self.attributes.get(name, default))

    def integers(self, name: str) -> list[int]:
        return [int(each) for each in re.findall(r"-?\d+", self.attributes.get(name, "").partition(":")[2])]

    def flag(self, name: str, *, default: bool = False) -> bool:
        return self.attributes[name] == "true" if name in self.attributes else default

    def text(self, name: str) -> str:
        return _unquoted(self.attributes[name].removeprefix("@"))


@dataclass
class Module:
    functions: dict[str, Operation]  # the kernel is the first
    locations: dict[str, str]

    def line_of(self, location: str) -> tuple[str, int] | None:
        """Return the file and the line. A location can be another's alias, or give another a name."""
        if found := _LINE_IN_A_FILE.search(location):
            return _unquoted(found[1]), int(found[2])
        alias = re.search(r"#loc\d*", location)
        return self.line_of(self.locations[alias[0]]) if alias else None


def parse(text: str) -> Module:
    lines = text.split("\n")
    locations = dict(line.split(" = ", 1) for line in lines if line.startswith("#loc"))
    body = (line.strip() for line in lines if line and not line.startswith("#"))
    module = _Parser(body).operation(next(body))
    return Module({each.text("sym_name"): each for each in module.regions[0][0].operations}, locations)


class _Parser:
    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self._values: dict[str, Value] = {}

    def operation(self, line: str) -> Operation:
        names, name, operands, successors, rest = _matched(_HEAD, line).groups("")
        operation = Operation(name, [self._use(each) for each in _listed(operands)], _listed(successors))
        for operand in operation.operands:
            operand.users.append(operation)
        if name == "tt.func":
            self._values = {}
        if rest.endswith("({"):
            rest += self._regions(operation)
        attributes, result_types, operation.location = _matched(_TAIL, rest).groups()
        operation.attributes = dict(_ATTRIBUTE.findall(attributes))
        for result, result_type in zip(_result_names(names), _types(result_types), strict=True):
            operation.results.append(self._define(result, result_type, operation))
        return operation

    def _regions(self, operation: Operation) -> str:
        """Read an operation's regions, and return the line that closes the last."""
        operation.regions.append([])
        while not (line := next(self._lines)).startswith("})"):
            blocks = operation.regions[-1]
            if line == "}, {":
                operation.regions.append([])
            elif line.startswith("^"):
                arguments = [self._define(name, _type(text), None) for name, text in _BLOCK_ARGUMENT.findall(line)]
                blocks.append(Block(_matched(re.compile(r"\^\w+"), line)[0], arguments))
            else:
                if not blocks:
                    blocks.append(Block(""))
                blocks[-1].operations.append(self.operation(line))
        return line

    def _use(self, name: str) -> Value:
        return self._values.setdefault(name, Value())  # a block can be printed before the one that it needs

    def _define(self, name: str, value_type: Type, source: Operation | None) -> Value:
        if name not in self._values or self._values[name].type.element:
            self._values[name] = Value()
        value = self._values[name]
        value.type, value.source = value_type, source
        return value


def _matched(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if found := pattern.match(text):
        return found
    raise ValueError(f"this line of Triton's IR has an unknown form: {text[:300]}")


def _listed(text: str) -> list[str]:
    return text.split(", ") if text else []


def _result_names(text: str) -> Iterator[str]:
    """`%pair:2` defines `%pair#0` and `%pair#1`."""
    for each in _listed(text):
        name, _, count = each.partition(":")
        yield from [f"{name}#{index}" for index in range(int(count))] if count else [name]


@functools.cache
def _types(text: str) -> list[Type]:
    return [_type(each) for each in re.split(r", (?![^<]*>)", text) if each]


@functools.cache
def _type(text: str) -> Type:
    outer = re.fullmatch(r"(?:tensor|!tt\.(\w+))<(.*?)(?:, [^<>]*)?>", text)
    if outer and outer[1]:
        return Type(outer[1], (), _type(outer[2]))
    sizes, rest = _matched(re.compile(r"((?:\d+x)*)(.*)"), outer[2] if outer else text).groups()
    if not sizes and not outer:
        return Type(re.sub(r"^[su]i", "i", rest), is_unsigned=rest.startswith("ui"))
    scalar = _type(rest)
    return Type(scalar.element, tuple(map(int, sizes.split("x")[:-1])), scalar.pointee, scalar.is_unsigned)


def _unquoted(text: str) -> str:
    """MLIR writes a backslash twice, and any other special byte as a backslash and two hexadecimal digits."""
    if not text.startswith('"'):
        return text
    raw = re.sub(rb"\\(\\|..)", lambda m: b"\\" if m[1] == b"\\" else bytes([int(m[1], 16)]), text[1:-1].encode())
    return raw.decode(errors="surrogateescape")
