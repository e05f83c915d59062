"""The table of operations. One that it lacks ends the launch with its name, if a launch ever comes to it."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection

from fa_ci.worker.executors.compiled import accesses, matrices, moves, numbers  # noqa: F401  # they fill the table
from fa_ci.worker.executors.compiled.bodies import AMD, ROWS, Effect, Row, StandIn, UnknownOperationError, lines, row
from fa_ci.worker.executors.compiled.syntax import Operation

_REFUSAL = lines("call void @gpu_refuse(i32 %site)", "unreachable")
_ROUNDINGS = {'!"round.tonearest"': "round to nearest", '!"round.towardzero"': "round towards zero"}
_MEMORY = Effect.READS_GLOBAL | Effect.WRITES_GLOBAL | Effect.READS_SHARED | Effect.WRITES_SHARED
# They only steer the scheduler or the optimiser, or order what is in order here anyway.
_HINTS = re.compile(
    AMD + r"(sched\.|iglp\.|s\.setprio|s\.sleep|s\.nop|s\.barrier\.wait|s\.wait\.(?!dscnt))|asm (s_nop \d+$|;)"
    r'|llvm\.(assume|lifetime\.|experimental\.noalias)|fence syncscope\("(wavefront|singlethread)'
)


@row(r"llvm\.(?:debug)?trap|asm s_trap 2|__triton_assert_fail")
def _trap(operation: Operation, name: re.Match[str]) -> StandIn:
    return lines("call void @gpu_trap(i32 %site)", "unreachable")


def is_a_hint(operation: Operation) -> bool:
    return operation.result == "void" and bool(_HINTS.match(operation.name))


def without_metadata(operation: Operation) -> Operation:
    """Only intrinsics take metadata. Those that round by it get a name for each way."""
    if re.match(r"llvm\.(experimental\.constrained\.fptrunc|fptrunc\.round)", operation.name):
        value, rounding, *_ = operation.operands
        return Operation(_ROUNDINGS.get(rounding.value, operation.name), operation.result, [value])
    return operation


def effect_of_calling(name: str) -> Effect:
    """Of the functions that a module defines, only those of AMD's mathematics are known to touch no memory."""
    return Effect.NONE if name.startswith("__ocml") else _MEMORY


def find(operation: Operation, instruction_set: str, defined: Collection[str]) -> StandIn | None:
    """Return None for an operation that stays as it is."""
    if isinstance(operation, matrices.Product):
        return matrices.stand_in(operation)
    if found := _row_for(operation.name, instruction_set):
        make, name = found
        try:
            return make(operation, name)
        except UnknownOperationError:
            return _REFUSAL
    is_portable = operation.name.startswith("llvm.") and not re.match(AMD + r"|llvm\.masked", operation.name)
    return None if is_portable or operation.name in defined else _REFUSAL


@functools.cache
def _row_for(name: str, instruction_set: str) -> tuple[Row, re.Match[str]] | None:
    """The pattern of a row that depends on the instruction set ends in `on (\\w+)`."""
    for pattern, make in ROWS:
        if found := pattern.fullmatch(name) or pattern.fullmatch(f"{name} on {instruction_set}"):
            return make, found
    return None
