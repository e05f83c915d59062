"""Keeps every access inside the allocation that its pointer came from.

The interpreter works on the process's own memory. A stray write would corrupt it, so that the same fault showed
differently in each run, or took a later test down. So a pointer argument carries the number of its allocation in
its highest bits, where it survives all arithmetic. A pointer that a kernel makes from an integer has the number 0,
and is not checked. Where the sanitizer is on, it makes checks of its own with these numbers, and these here rest.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from triton._C.libtriton import interpreter as native

from fa_ci.worker.emulation.interpreter.floats import Array

SHIFT = 52
_MOST_ALLOCATIONS = 1 << (63 - SHIFT)
_BIAS = 1 << (SHIFT - 2)  # keeps a negative offset from changing the number
# torch takes the GPU's memory in blocks of at least this size, so a read that strays by less rarely faults.
_NEAR_BYTES = 2 << 20
# What a stray read gives: harmless as an index, finite as a float, and the same in every run.
_STRAY_BYTES = {"f": 0x3C, "u": 0x3C, "i": 0, "b": 0}


class IllegalAccessError(RuntimeError):
    pass


class Allocations:
    """Takes the place of the interpreter's native module, through which all accesses go."""

    def __init__(self) -> None:
        self.forget()

    def __getattr__(self, name: str) -> Any:
        return getattr(native, name)

    def forget(self) -> None:
        """Start a launch."""
        self._spans: list[tuple[int, int, str]] = [(0, 1 << SHIFT, "")]  # first byte, end and argument, by number
        self.tensors: list[tuple[str, Any]] = []  # the arguments that have a number, in its order

    def add(self, start: int, size: int, argument: str = "") -> int:
        """Give an allocation the next number. Return 0 if none is left."""
        if len(self._spans) == _MOST_ALLOCATIONS:
            return 0
        self._spans.append((start, start + size, argument))
        return len(self._spans) - 1

    def mark(self, pointer: Any, tensor: Any, argument: str) -> None:
        """Put the number of the tensor's allocation into the pointer that stands for it."""
        tensor = tensor if hasattr(tensor, "untyped_storage") else getattr(tensor, "base", None)  # `triton.reinterpret`
        if hasattr(tensor, "untyped_storage"):
            storage = tensor.untyped_storage()
            if number := self.add(storage.data_ptr(), storage.nbytes(), argument):
                pointer.data = pointer.data + np.uint64(number << SHIFT)
                self.tensors.append((argument, tensor))

    def load(self, pointers: Array, mask: Array, other: Array, dtype: Any) -> Array:
        addresses, strays = self._check(pointers, mask, np.dtype(dtype).itemsize, "read", slack=_NEAR_BYTES)
        if strays is None:
            return native.load(addresses, mask, other, dtype)
        loaded = native.load(addresses, mask & ~strays, other, dtype)
        fill_strays(loaded, strays)
        return loaded

    def store(self, pointers: Array, values: Array, mask: Array) -> None:
        native.store(self._written(pointers, mask, values), values, mask)

    def atomic_rmw(self, operation: Any, pointers: Array, values: Array, mask: Array, ordering: Any) -> Array:
        return native.atomic_rmw(operation, self._written(pointers, mask, values), values, mask, ordering)

    def atomic_cas(self, pointers: Array, expected: Array, values: Array, ordering: Any) -> Array:
        return native.atomic_cas(self._written(pointers, np.array(True), values), expected, values, ordering)

    def _written(self, pointers: Array, mask: Array, values: Array) -> Array:
        return self._check(pointers, mask, values.itemsize, "write", slack=0)[0]

    def _check(self, pointers: Array, mask: Array, size: int, verb: str, slack: int) -> tuple[Array, Array | None]:
        """Return the real addresses and, if there are any, the lanes that stray by at most `slack` bytes."""
        lowest, highest = int(pointers.min()), int(pointers.max())
        number = lowest >> SHIFT
        if number < len(self._spans):  # nearly always, every lane is inside one allocation
            start, end, _ = self._spans[number]
            marker = number << SHIFT
            if start <= lowest - marker and highest - marker + size <= end:
                return pointers - np.uint64(marker), None
        addresses = real_addresses(pointers)
        # A number that no allocation has comes from an offset that is garbage.
        numbers = np.minimum(numbers_in(pointers), len(self._spans) - 1)
        starts, ends = np.array([span[:2] for span in self._spans]).T
        unmarked = pointers.astype(np.int64) - (numbers << SHIFT)
        distances = np.where(mask, np.maximum(starts[numbers] - unmarked, unmarked + size - ends[numbers]), 0)
        if distances.max() > slack:
            argument = self._spans[numbers.flat[distances.argmax()]][2]
            raise IllegalAccessError(f"an illegal memory access: a {verb} outside the allocation of {argument}")
        return addresses, distances > 0


def fill_strays(loaded: Array, strays: Array) -> None:
    loaded[strays] = np.full(loaded.itemsize, _STRAY_BYTES[loaded.dtype.kind], np.uint8).view(loaded.dtype)[0]


def numbers_in(pointers: Array) -> Array:
    return ((pointers + np.uint64(_BIAS)) >> np.uint64(SHIFT)).astype(np.int64)


def real_addresses(pointers: Array) -> Array:
    return pointers - (numbers_in(pointers).astype(np.uint64) << np.uint64(SHIFT))


ALLOCATIONS = Allocations()
