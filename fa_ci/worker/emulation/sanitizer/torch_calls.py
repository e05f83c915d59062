"""Sees what the package does with tensors between launches: it makes them, takes their addresses and looks at them."""

from __future__ import annotations

from types import FrameType, ModuleType
from typing import Any

import numpy as np
import torch

from fa_ci.records import findings
from fa_ci.records.findings import Layout
from fa_ci.records.targets import Emulation
from fa_ci.worker.emulation import host_memory
from fa_ci.worker.emulation.cuda import is_package
from fa_ci.worker.emulation.mode import CudaIsCpu
from fa_ci.worker.emulation.sanitizer import poison, reporting, storages
from fa_ci.worker.emulation.sanitizer.suspects import SUSPECTS
from fa_ci.worker.tracebacks import places

_EMPTY = frozenset({"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"})
# After these, a NaN has either shown or been swallowed.
_LOOKS = frozenset(
    {
        *("item", "tolist", "numpy", "__array__", "__bool__", "__float__", "__int__", "__repr__", "__format__"),
        *("equal", "allclose", "isclose", "isfinite", "isnan", "nan_to_num", "nan_to_num_", "argmax", "argmin"),
        *("eq", "ne", "lt", "le", "gt", "ge", "__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"),
    }
)
_ONLY_DESCRIBE = frozenset(
    {"__get__", "data_ptr", "stride", "size", "dim", "numel", "is_contiguous", "element_size", "untyped_storage"}
)
_SAME_SIZE = {2: torch.int16, 4: torch.int32, 8: torch.int64}

# The tensors whose address the package has taken, as it must to put them into a table of pointers.
ADDRESSED: storages.Table[Layout] = storages.Table()
# The last kernel that each poisoned tensor was given to, and the name of the argument.
GIVEN_TO: storages.Table[tuple[Any, str]] = storages.Table()


def install(torch: ModuleType, emulation: Emulation) -> None:
    CudaIsCpu.before_each_call = staticmethod(before)
    CudaIsCpu.after_each_call = staticmethod(after)


def after(name: str, args: Any, kwargs: dict[str, Any], result: Any, caller: FrameType) -> None:
    if name in _EMPTY and is_package(caller) and kwargs.get("out") is None:
        _poison(result)
    elif name == "data_ptr" and is_package(caller):
        with storages.unseen():
            if storages.is_plain(args[0]):
                ADDRESSED.put(args[0].untyped_storage(), Layout.of("(a tensor in a table)", args[0]))


def before(name: str, args: Any, kwargs: dict[str, Any]) -> None:
    if name not in _LOOKS and (not SUSPECTS.all or name in _ONLY_DESCRIBE):
        return
    with storages.unseen():
        for tensor in filter(storages.is_plain, host_memory.tensors_in([*args, *kwargs.values()])):
            if suspect := SUSPECTS.by_storage.get(tensor.untyped_storage()):
                suspect.is_used_by_torch = True
            if name in _LOOKS and not kwargs.get("equal_nan"):  # that is how to compare memory with its own copy
                _look_at(tensor)


def _poison(tensor: Any) -> None:
    with storages.unseen():
        if storages.is_plain(tensor) and tensor.dtype != torch.bool:
            poison.fill(tensor.untyped_storage())
            if place := places.of_caller():
                poison.ALLOCATED_AT.put(tensor.untyped_storage(), place)


def _look_at(tensor: Any) -> None:
    storage = tensor.untyped_storage()
    suspect, given_to = SUSPECTS.by_storage.get(storage), GIVEN_TO.get(storage)
    if not SUSPECTS.all and not given_to:
        return
    index = _first_poison(tensor)
    if index is not None and suspect:
        suspect.confirm()
    elif index is not None and given_to:
        kernel, argument = given_to
        message = (
            f"It leaves part of {argument} unwritten, and {places.of_caller()} reads that: the element {index} of "
            f"shape {list(tensor.shape)}. The memory was allocated at {poison.ALLOCATED_AT.get(storage)}."
        )
        place = reporting.definition_of(kernel)
        reporting.report(findings.UNINITIALIZED, kernel.__name__, place, message, argument=argument)
    else:
        has_nan = tensor.is_floating_point() and tensor.element_size() > 1 and bool(tensor.isnan().any())
        SUSPECTS.note_a_look(has_nan=has_nan or index is not None)


def _first_poison(tensor: Any) -> list[int] | None:
    size = tensor.element_size()
    if tensor.is_complex() or not poison.is_evident(size, is_float=tensor.is_floating_point()):
        return None
    found = poison.in_values(tensor.detach().resolve_neg().view(_SAME_SIZE[size]).numpy())
    return [int(each) for each in np.unravel_index(found.argmax(), found.shape)] if found.any() else None
