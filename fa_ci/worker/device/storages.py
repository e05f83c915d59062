"""torch's storages as bytes, and tables that do not keep them alive."""

from __future__ import annotations

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef

from fa_ci.worker.executors.source.programs import Array

T = TypeVar("T")

unseen = torch._C.DisableTorchFunction  # keeps the sanitizer's own calls of torch from the emulation's mode


def bytes_at(address: int, size: int) -> Array:
    if not size:
        return np.empty(0, np.uint8)
    interface = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (address, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def bytes_of(storage: Any) -> Array:
    return bytes_at(storage.data_ptr(), storage.nbytes())


def are_equal(one: Array, other: Array) -> bool:
    unit = np.uint8 if one.size % 8 else np.uint64
    return bool(np.array_equal(one.view(unit), other.view(unit)))


def is_plain(value: Any) -> bool:
    """Say whether it is a tensor with memory of its own on the CPU."""
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        return False
    return (
        value.layout == torch.strided
        and not value.is_meta
        and not value.is_nested
        and torch._C._has_storage(value)
        and not torch._C._functorch.is_functorch_wrapped_tensor(value)
    )


def number_of(tensor: Any) -> int:
    """Return the number of a tensor's storage, or 0 if it has none. This is far quicker than asking for the storage."""
    return torch._C._storage_id(tensor) if torch._C._has_storage(tensor) else 0


class Table(Generic[T]):
    """Holds a value for each of some storages, for as long as they live."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Any, T]] = {}
        self._swept_at = 0

    def get(self, storage: Any) -> T | None:
        entry = self._entries.get(storage._cdata)  # the weak reference keeps that number from being used again
        return entry[1] if entry else None

    def of_number(self, number: int) -> T | None:
        entry = self._entries.get(number)
        return entry[1] if entry else None

    def has(self, number: int) -> bool:
        return number in self._entries

    def remove(self, storage: Any) -> None:
        self._entries.pop(storage._cdata, None)

    def put(self, storage: Any, value: T) -> None:
        self._entries[storage._cdata] = (StorageWeakRef(storage), value)
        if len(self._entries) > 2 * self._swept_at + 256:
            self._entries = {key: entry for key, entry in list(self._entries.items()) if not entry[0].expired()}
            self._swept_at = len(self._entries)

    def living(self) -> Iterator[tuple[Any, T]]:
        for reference, value in list(self._entries.values()):
            if (storage := torch.UntypedStorage._new_with_weak_ptr(reference.cdata)) is not None:
                yield storage, value


# Buffers with room around their one tensor, and the bytes before it and in it. An access beside it is a stray.
GUARDED: Table[tuple[int, int]] = Table()
