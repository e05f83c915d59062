"""Sees what the package does with tensors between launches: it makes them, takes their addresses and looks at them."""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

import numpy as np
import torch

from fa_ci.records import findings
from fa_ci.records.findings import Layout
from fa_ci.records.ownership import is_outside_torch
from fa_ci.records.targets import Emulation
from fa_ci.worker.device import host_memory, placing, storages
from fa_ci.worker.device.mode import CudaIsCpu
from fa_ci.worker.sanitizer import poison, reporting, unwritten_tensors
from fa_ci.worker.sanitizer.suspects import SUSPECTS
from fa_ci.worker.tracebacks import places

# After these, a NaN has either shown or been swallowed.
_LOOKS = frozenset(
    {
        *("item", "tolist", "numpy", "__array__", "__bool__", "__float__", "__int__", "__repr__", "__format__"),
        *("equal", "allclose", "isclose", "isfinite", "isnan", "nan_to_num", "nan_to_num_", "argmax", "argmin"),
        *("eq", "ne", "lt", "le", "gt", "ge", "__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"),
    }
)
_IGNORE_VALUES = frozenset({"__get__", "data_ptr", "untyped_storage", "backward", "grad", "__set__", "requires_grad_"})

# The tensors whose address the package has taken, as it must to put them into a table of pointers.
ADDRESSED: storages.Table[Layout] = storages.Table()


def install(torch: ModuleType, emulation: Emulation) -> None:
    CudaIsCpu.around_each_call = staticmethod(around)


def around(name: str, args: Any, kwargs: dict[str, Any], caller: FrameType, call: Callable[..., Any]) -> Any:
    """`call` takes the arguments and the keywords, and makes the call of torch."""
    if name in placing.UNWRITTEN:
        result = call(args, kwargs)
        if is_outside_torch(caller) and kwargs.get("out") is None:
            _poison(result)
        return result
    if name in _IGNORE_VALUES:
        if name == "data_ptr":
            _note_address(args[0], caller)
        return call(args, kwargs)
    tensors = _those_that_may_hold_poison(args, kwargs)
    if name not in _LOOKS:
        return unwritten_tensors.follow(name, args, kwargs, tensors, call) if tensors else call(args, kwargs)
    if (tensors or SUSPECTS.all) and not kwargs.get("equal_nan"):  # that is how to compare memory with its own copy
        with storages.unseen():
            for tensor in filter(storages.is_plain, host_memory.tensors_in([*args, *kwargs.values()])):
                _look_at(tensor)
    return call(args, kwargs)


def _those_that_may_hold_poison(args: Any, kwargs: dict[str, Any]) -> list[Any]:
    found = []
    for tensor in filter(unwritten_tensors.is_followed, host_memory.tensors_in([*args, *kwargs.values()])):
        with storages.unseen():
            if not storages.is_plain(tensor):
                continue
            storage = tensor.untyped_storage()
        if suspect := SUSPECTS.by_storage.get(storage):
            suspect.is_used_by_torch = True
        if suspect or unwritten_tensors.still_unwritten(storage):
            found.append(tensor)
    return found


def _note_address(tensor: Any, caller: FrameType) -> None:
    with storages.unseen():
        if is_outside_torch(caller) and storages.is_plain(tensor):
            ADDRESSED.put(tensor.untyped_storage(), Layout.of("(a tensor in a table)", tensor))


def _poison(tensor: Any) -> None:
    with storages.unseen():
        if storages.is_plain(tensor) and tensor.dtype != torch.bool:
            poison.fill(tensor.untyped_storage())
            unwritten_tensors.note_allocation(tensor, places.of_caller())


def _look_at(tensor: Any) -> None:
    storage = tensor.untyped_storage()
    suspect, unwritten = SUSPECTS.by_storage.get(storage), unwritten_tensors.still_unwritten(storage)
    if not SUSPECTS.all and not (unwritten and unwritten.kernel):
        return
    found = poison.elements_of(tensor)
    if suspect and found.any():
        suspect.confirm()
    elif unwritten and unwritten.kernel and found.any():
        index = [int(each) for each in np.unravel_index(found.argmax(), found.shape)]
        what = "what torch has computed from that" if unwritten.is_computed else "that"
        message = (
            f"It leaves part of {unwritten.argument} unwritten, and {places.of_caller()} reads {what}: the element "
            f"{index} of shape {list(tensor.shape)}. The memory was allocated at {unwritten.allocated_at}."
        )
        kernel, argument = unwritten.kernel, unwritten.argument
        measures = {"elements": found.size, "unwritten": int(found.sum())}
        place = places.of_definition(kernel)
        reporting.report(findings.UNINITIALIZED, kernel.__name__, place, message, argument=argument, measures=measures)
    else:
        has_nan = tensor.is_floating_point() and tensor.element_size() > 1 and bool(tensor.isnan().any())
        SUSPECTS.note_a_look(has_nan=has_nan or bool(found.any()))
