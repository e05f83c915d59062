"""Assertions, printing, barriers, and the hints that change no value."""

from fa_ci.worker.executors.source import ir
from fa_ci.worker.executors.source.code import line
from fa_ci.worker.executors.source.numbers import FLOATS
from fa_ci.worker.executors.source.operations.conversions import addresses_of
from fa_ci.worker.executors.source.pointers import Pointer, Value
from fa_ci.worker.executors.source.programs import Errand, HostCall
from fa_ci.worker.executors.source.tiles import Tile, is_wide
from fa_ci.worker.executors.source.walker import Rule, Walker


def _assert(walker: Walker, operation: ir.Operation, condition: Tile) -> None:
    """Outside debug mode, Triton's front end leaves assertions out."""
    code, call = walker.code, HostCall(Errand.FAIL_ASSERTION, operation.text("message"))
    lanes = code.dense(condition.compact())
    code.emit("assert_all", None, [lanes], line(lanes.size, 1), options=[code.add_host_call(call)], has_effect=True)


def _print(walker: Walker, operation: ir.Operation, *values: Tile | Pointer) -> None:
    numbers, prefix, in_hexadecimal = walker.numbers, operation.text("prefix"), operation.flag("hex")
    if not values:
        walker.ask_host(HostCall(Errand.PRINT, prefix))
    signs = operation.integers("isSigned") or [1] * len(values)
    for at, (value, operand, is_signed) in enumerate(zip(values, operation.operands, signs, strict=True)):
        element = operand.type.element
        tile = addresses_of(walker, value) if isinstance(value, Pointer) else value
        if element in FLOATS and not in_hexadecimal:
            letter = "f"
        elif is_signed and not in_hexadecimal:
            letter = "i"
        else:
            letter, tile = "u", numbers.unsigned(numbers.to_bits(tile, element), element)
        label = f"{prefix}(operand {at}) " if len(values) > 1 else prefix
        call = HostCall(
            Errand.PRINT, label, ("", f"{letter}{8 if is_wide(tile.kind) else 4}"), tile.shape, in_hexadecimal
        )
        walker.ask_host(call, [walker.code.dense(tile)])


def _barrier(walker: Walker, operation: ir.Operation) -> None:
    walker.code.barrier()


def _ignore(walker: Walker, operation: ir.Operation, *operands: Value) -> None:
    """An assumption is a promise to the optimiser, which no GPU checks. And launches run in order here."""


RULES: dict[str, Rule] = {
    "tt.assert": _assert,
    "tt.print": _print,
    **dict.fromkeys(("gpu.barrier", "ttg.barrier"), _barrier),
    **dict.fromkeys(("llvm.intr.assume", "tt.grid_dependency_wait", "tt.grid_dependency_launch_dependents"), _ignore),
}
