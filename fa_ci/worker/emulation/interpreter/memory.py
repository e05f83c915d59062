"""Loads, stores and atomics, where the interpreter's own are wrong or missing."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import InterpreterBuilder

from fa_ci.worker.emulation import gaps
from fa_ci.worker.emulation.interpreter.allocations import ALLOCATIONS, real_addresses
from fa_ci.worker.emulation.interpreter.floats import Array
from fa_ci.worker.emulation.interpreter.handles import Handle, from_numbers, numbers_of, numpy_type

# A program that reads the same value from the same place this often is waiting for one that has not run yet.
_POLLS_OF_A_WAIT = 20_000
_DESCRIPTOR_REDUCTIONS = {
    "ADD": np.add,
    "MIN": np.fmin,
    "MAX": np.fmax,
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
}


class Memory(InterpreterBuilder):
    _last_poll: object = None
    _polls = 0

    def create_addptr(self, pointers: Any, offsets: Any) -> Any:
        size = np.dtype(numpy_type(pointers.dtype.scalar.element_ty)).itemsize  # also right in a table of pointers
        return Handle(pointers.data + np.uint64(size) * offsets.data.astype(np.uint64), pointers.dtype)

    def create_ptr_to_int(self, pointers: Any, to: Any) -> Any:
        return from_numbers(real_addresses(pointers.data), to.scalar)

    def load(self, pointers: Any, mask: Any, other: Any, *, is_volatile: bool = False) -> Any:
        """Every access goes through this method or one of the next two, where the sanitizer steps in."""
        dtype = pointers.dtype.scalar.element_ty
        stored_type = np.dtype(numpy_type(dtype))
        masked_value = np.zeros(pointers.data.shape, stored_type) if other is None else other.data
        return Handle(ALLOCATIONS.load(pointers.data, mask.data, masked_value, stored_type), dtype)

    def store(self, pointers: Any, value: Any, mask: Any, *, is_atomic: bool = False) -> None:
        ALLOCATIONS.store(pointers.data, value.data, mask.data)

    def update(self, pointers: Any, value: Any, mask: Any, perform: Callable[..., Array], *, replaces: bool) -> Any:
        """`perform` takes the memory, the addresses and the mask, and returns what was there."""
        return Handle(perform(ALLOCATIONS, pointers.data, mask.data), value.dtype.scalar)

    def create_masked_load(self, pointers: Any, mask: Any, other: Any, *options: Any, **named: Any) -> Any:
        is_volatile = bool(named["is_volatile"] if named else options[-1])
        loaded = self.load(pointers, _as_handle(mask), other, is_volatile=is_volatile)
        return self._polled(pointers, loaded) if is_volatile else loaded

    def create_masked_store(self, pointers: Any, value: Any, mask: Any, *options: Any) -> None:
        self.store(pointers, value, _as_handle(mask))

    def create_atomic_store(self, pointers: Any, value: Any, mask: Any, *ordering: Any) -> None:
        self.store(pointers, value, mask, is_atomic=True)

    def create_tensor_pointer_load(self, block: Any, checked_axes: Any, padding: Any, *options: Any) -> Any:
        pointers, mask = _addresses_of_block(block, checked_axes)
        return self.load(pointers, _as_handle(mask), _padding(pointers, padding))

    def create_tensor_pointer_store(self, block: Any, value: Any, checked_axes: Any, *options: Any) -> None:
        pointers, mask = _addresses_of_block(block, checked_axes)
        self.store(pointers, value, _as_handle(mask))

    def create_descriptor_load(self, descriptor: Any, offsets: Any, *options: Any) -> Any:
        if not hasattr(descriptor, "materialize_pointers"):
            gaps.refuse("an experimental TMA descriptor")
        padding = getattr(descriptor, "padding", None)
        if "NAN" not in str(padding):
            return super().create_descriptor_load(descriptor, offsets, *options)
        pointers, mask = descriptor.materialize_pointers(offsets)
        return self.load(pointers, _as_handle(mask), _padding(pointers, padding))

    def create_descriptor_reduce(self, kind: Any, descriptor: Any, value: Any, offsets: Any) -> None:
        pointers, mask = descriptor.materialize_pointers(offsets)
        combine = _DESCRIPTOR_REDUCTIONS[str(kind).rpartition(".")[2]]
        self.update(pointers, value, _as_handle(mask), partial(_combine_in_turns, value, combine), replaces=False)

    def create_atomic_rmw(
        self, operation: Any, pointers: Any, value: Any, mask: Any, semantic: Any, *scope: Any
    ) -> Any:
        if "FADD" in str(operation) and value.dtype.scalar.primitive_bitwidth == 16:
            return self.update(pointers, value, mask, partial(_combine_in_turns, value, np.add), replaces=False)
        in_native = self.ir_rmw_op_to_interpreter_rmw_op[operation]
        ordering = self.ir_sem_to_interpreter_sem[semantic]

        def perform(memory: Any, addresses: Array, lanes: Array) -> Array:
            return memory.atomic_rmw(in_native, addresses, value.data, lanes, ordering)

        return self._polled(pointers, self.update(pointers, value, mask, perform, replaces="XCHG" in str(operation)))

    def create_atomic_cas(self, pointers: Any, expected: Any, value: Any, semantic: Any, *scope: Any) -> Any:
        ordering = self.ir_sem_to_interpreter_sem[semantic]

        def perform(memory: Any, addresses: Array, lanes: Array) -> Array:
            old = expected.data.copy()  # a lane that strays succeeds, so that no loop waits for it
            if lanes.any():
                old[lanes] = memory.atomic_cas(addresses[lanes], expected.data[lanes], value.data[lanes], ordering)
            return old

        everywhere = _as_handle(np.ones(pointers.data.shape, np.bool_))
        return self._polled(pointers, self.update(pointers, value, everywhere, perform, replaces=False))

    def _polled(self, pointers: Any, found: Any) -> Any:
        poll = (self.grid_idx, pointers.data.tobytes(), found.data.tobytes())
        self._polls = self._polls + 1 if poll == self._last_poll else 0
        self._last_poll = poll
        if self._polls >= _POLLS_OF_A_WAIT:
            self._polls = 0
            gaps.refuse("a program that waits for a later one")
        return found


def _as_handle(mask: Any) -> Any:
    """Descriptors and block pointers have bare arrays for masks."""
    return mask if isinstance(mask, Handle) else Handle(mask, tl.int1)


def _padding(pointers: Any, option: Any) -> Any:
    if "NAN" not in str(option):
        return None
    return from_numbers(np.full(pointers.data.shape, np.nan, np.float32), pointers.dtype.scalar.element_ty)


def _addresses_of_block(block: Any, checked_axes: Any) -> tuple[Any, Array]:
    """Return a block pointer's addresses and mask. Old releases forget that an offset can be negative."""
    pointers, mask = block.materialize_pointers(checked_axes)
    for axis in checked_axes:
        before_start = -block.offsets[axis].data.item()
        if before_start > 0:
            np.moveaxis(mask, axis, 0)[:before_start] = False
    return pointers, mask


def _combine_in_turns(
    value: Any, combine: Callable[[Array, Array], Array], memory: Any, addresses: Array, mask: Array
) -> Array:
    """Combine `value` into memory, and return what was there. Lanes that share an address take turns."""
    dtype, shape = value.dtype.scalar, value.data.shape
    addresses, operands = addresses.reshape(-1), numbers_of(value).reshape(-1)
    waiting = np.broadcast_to(mask, shape).flatten()
    before = np.zeros(operands.shape, value.data.dtype)
    while waiting.any():
        lanes = np.flatnonzero(waiting)
        turn = np.zeros_like(waiting)
        turn[lanes[np.unique(addresses[lanes], return_index=True)[1]]] = True
        before = memory.load(addresses, turn, before, before.dtype)
        memory.store(addresses, from_numbers(combine(numbers_of(Handle(before, dtype)), operands), dtype).data, turn)
        waiting &= ~turn
    return before.reshape(shape)
