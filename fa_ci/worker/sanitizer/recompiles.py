"""Notices a constexpr that follows the inputs' lengths. In service, each new length then waits for the compiler."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from fa_ci.records import findings
from fa_ci.worker.sanitizer import reporting
from fa_ci.worker.tracebacks import places

MANY = 8  # values. A test of every head dim or tile size has fewer that are no powers of two.
# A model has one of each of these, however many a test suite tries.
_OF_A_MODEL = re.compile(r"(?i)dim|head|hidden|vocab|group|expert|^(d|dk|dv|k|v|h|hq|hv|hk|g)$")
_TILES = (1, 16, 32, 64, 128, 256)

lengths: dict[tuple[Any, str], set[int]] = defaultdict(set)


def note(kernel: Any, arguments: Mapping[str, Any]) -> None:
    if reporting.is_muted():
        return
    for parameter in kernel.params:
        value = arguments.get(parameter.name) if parameter.is_constexpr else None
        if type(value) is not int or _OF_A_MODEL.search(parameter.name):
            continue
        seen = lengths[kernel.fn.__code__, parameter.name]
        if value in seen or not (tensor := _followed(value, arguments)):
            continue
        seen.add(value)
        if len(_odd_ones(seen)) >= MANY:
            message = (
                f"The constexpr {parameter.name} follows the shape of {tensor}: {len(seen)} lengths, from "
                f"{min(seen):,} to {max(seen):,}, made {len(seen)} kernels."
            )
            place = places.of_definition(kernel)
            reporting.report(
                findings.RECOMPILES, kernel.__name__, place, message, argument=parameter.name, count=len(seen)
            )


def _odd_ones(values: Collection[int]) -> list[int]:
    return [value for value in values if value & (value - 1)]


def _followed(value: int, arguments: Mapping[str, Any]) -> str | None:
    """Return the tensor of which `value` is a size, a stride, or a count of tiles."""
    tensors = {name: each for name, each in arguments.items() if hasattr(each, "stride") and hasattr(each, "numel")}
    for tile in _TILES:
        for name, tensor in tensors.items():
            # The inner strides of a tensor of heads follow the model.
            strides = tensor.stride()[:-3] if tensor.dim() > 2 and tensor.is_floating_point() else tensor.stride()
            if value in strides or any(value == -(-size // tile) for size in (*tensor.shape, tensor.numel())):
                return name
    return None
