"""What a row of the table of operations gives: the body of a function that the host runs in an operation's place.

Such a function gets the number of the calling instruction as `%site`, and then the operands as `%a0`, `%a1` and so on.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Callable
from dataclasses import dataclass

from fa_ci.worker.executors.compiled.syntax import Operation, bits_of


class Effect(enum.Flag):
    NONE = 0
    READS_GLOBAL = enum.auto()
    WRITES_GLOBAL = enum.auto()
    READS_SHARED = enum.auto()
    WRITES_SHARED = enum.auto()
    MEETS_ITS_WAVE = enum.auto()
    MEETS_ALL_WAVES = enum.auto()
    COMES_FROM_SHARED = enum.auto()  # its result does, so the first use of that waits for all accesses before it


@dataclass(frozen=True)
class StandIn:
    body: str
    effect: Effect = Effect.NONE


class UnknownOperationError(Exception):
    """A row knows the operation, but not this form of it."""


# It gets the operation and the match of its name. None leaves the operation to the host's LLVM.
Row = Callable[[Operation, re.Match[str]], StandIn | None]
ROWS: list[tuple[re.Pattern[str], Row]] = []
AMD = r"llvm\.amdgcn\."
ANY_TYPES = r"(?:\.(?:v\d+)?(?:i\d+|b?f\d+|p\d))*"  # they follow the name of an overloaded intrinsic


def row(pattern: str) -> Callable[[Row], Row]:
    def add(make: Row) -> Row:
        ROWS.append((re.compile(f"(?:{pattern}){ANY_TYPES}"), make))
        return make

    return add


def lines(*parts: str, effect: Effect = Effect.NONE) -> StandIn:
    return StandIn("\n".join(filter(None, parts)), effect)


def literal(operation: Operation, position: int) -> int:
    value = operation.operands[position].value
    if not re.fullmatch(r"-?\d+|true|false", value):
        raise UnknownOperationError
    return int({"true": "1", "false": "0"}.get(value, value))


def widened(name: str, kind: str, value: str) -> str:
    """Return the lines that put a value's bits into an i64."""
    if kind.startswith("ptr"):
        return f"{name} = ptrtoint {kind} {value} to i64"
    bits = bits_of(kind)
    if bits > 64:
        raise UnknownOperationError
    extension = "bitcast" if bits == 64 else "zext"
    return f"{name}.bits = bitcast {kind} {value} to i{bits}\n{name} = {extension} i{bits} {name}.bits to i64"


def returned(kind: str, value: str) -> str:
    """Return the lines that end a function with the low bits of an i64."""
    if kind.startswith("ptr"):
        return f"%result = inttoptr i64 {value} to {kind}\nret {kind} %result"
    bits = bits_of(kind)
    cut = f"%low = {'bitcast' if bits == 64 else 'trunc'} i64 {value} to i{bits}"
    return f"{cut}\n%result = bitcast i{bits} %low to {kind}\nret {kind} %result"
