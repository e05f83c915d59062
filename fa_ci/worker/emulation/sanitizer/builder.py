"""The interpreter's builder, with every load, store and atomic taken through the sanitizer's checks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from triton._C.libtriton import interpreter as native

from fa_ci.records import findings
from fa_ci.worker.emulation.interpreter import allocations
from fa_ci.worker.emulation.interpreter.allocations import SHIFT
from fa_ci.worker.emulation.interpreter.builder import Builder
from fa_ci.worker.emulation.interpreter.floats import Array
from fa_ci.worker.emulation.interpreter.handles import Handle, numpy_type
from fa_ci.worker.emulation.sanitizer import barriers, bounds, launch_limits, offsets, poison, races, reporting, taint
from fa_ci.worker.emulation.sanitizer.launch import Access, Launch
from fa_ci.worker.emulation.sanitizer.suspects import SUSPECTS, Origin
from fa_ci.worker.tracebacks import places
from fa_ci.worker.tracebacks.places import Place

Handle.taint = Handle.growth = None


class Sanitizing(Builder):
    launch: Launch
    launched_at: Place | None
    loads = barriers.Loads()
    follows_offsets = False

    # Accesses

    def load(self, pointers: Any, mask: Any, other: Any, *, is_volatile: bool = False) -> Any:
        place, dtype = places.of_caller(), pointers.dtype.scalar.element_ty
        stored_type = np.dtype(numpy_type(dtype))
        found = self._resolve(pointers, mask, stored_type.itemsize, "reads", place)
        masked_value = np.zeros(pointers.data.shape, stored_type) if other is None else other.data
        loaded = Handle(native.load(found.addresses, found.mask, masked_value, stored_type), dtype)
        if found.strays is not None:
            allocations.fill_strays(loaded.data, found.strays)
        if origin := taint.origin_of(mask, other):
            self._taint(loaded, taint.lanes_of(mask) | (taint.lanes_of(other or loaded) & ~mask.data), origin)
        number = self.launch.order.add(place, is_atomic=is_volatile)
        for access in found.accesses:
            history = access.argument.allocation.history
            if is_volatile:
                history.synchronize(number, access.offsets, stored_type.itemsize, only_looks=True, waits=True)
            else:
                self._note_race(history.read(number, access.offsets, stored_type.itemsize), access, "reads", place)
                self.loads.add(access, place)
            self._notice_poison(loaded, access, place)
        if dtype.is_ptr():
            loaded.data = self._numbered(loaded.data)
        elif self.follows_offsets and stored_type == np.int32:
            loaded.growth = offsets.LOADED_INDEX
        return loaded

    def store(self, pointers: Any, value: Any, mask: Any, *, is_atomic: bool = False) -> None:
        place, itemsize = places.of_caller(), value.data.itemsize
        found = self._resolve(pointers, mask, itemsize, "writes", place)
        self._check_decision(mask, "decides which lanes a store writes")
        before = [access.values(itemsize) for access in found.accesses]
        data = allocations.real_addresses(value.data) if value.dtype.is_ptr() else value.data
        native.store(found.addresses, data, found.mask)
        for access, old in zip(found.accesses, before, strict=True):
            self._pass_on_poison(value, access, place)
            frees_a_lock = access.argument.allocation.history.is_held(access.offsets)
            self._note_write(
                access, access.values(itemsize) != old, itemsize, place, is_atomic=is_atomic or frees_a_lock
            )
            if overwritten := self.loads.overwritten_by(access):
                layout = access.argument.layout
                message = (
                    f"Program {self.grid_idx} stores to {layout.element_at(overwritten[0])}, which another of its "
                    f"threads loads at {overwritten[1]}. One warp can store before another has loaded."
                )
                self.launch.note(findings.MISSING_BARRIER, place, layout.name, message)

    def update(self, pointers: Any, value: Any, mask: Any, perform: Callable[..., Array], *, replaces: bool) -> Any:
        place, itemsize = places.of_caller(), value.data.itemsize
        found = self._resolve(pointers, mask, itemsize, "updates", place)
        before = [access.values(itemsize) for access in found.accesses]
        old = Handle(perform(native, found.addresses, found.mask), value.dtype.scalar)
        for access, bits in zip(found.accesses, before, strict=True):
            self._notice_poison(old, access, place)
            self._pass_on_poison(value, access, place)
            if not replaces:
                self._pass_on_poison(old, access, place)
            self._note_write(access, access.values(itemsize) != bits, itemsize, place, is_atomic=True)
        self.loads.forget()
        return old

    def _resolve(self, pointers: Any, mask: Any, itemsize: int, verb: str, place: Place | None) -> bounds.Resolved:
        active = mask.data
        if active.shape != pointers.data.shape:
            active = np.broadcast_to(active, pointers.data.shape)
        if pointers.taint:
            if (pointers.taint.lanes & active & ~taint.lanes_of(mask)).any():
                self._note_unwritten(pointers.taint.origin, f"The value becomes an address at {place}.")
            active = active & ~pointers.taint.lanes
        return bounds.resolve(self.launch, pointers.data, active, itemsize, verb, place)

    # Races

    def _note_write(self, access: Access, changed: Array, itemsize: int, place: Any, *, is_atomic: bool) -> None:
        history, number = access.argument.allocation.history, self.launch.order.add(place, is_atomic=is_atomic)
        conflict = history.write(number, access.offsets, itemsize, changed, "atomic" if is_atomic else "store")
        self._note_race(conflict, access, "atomically updates" if is_atomic else "writes", place)
        if is_atomic:
            waits = not self.result_is_unused
            history.synchronize(number, access.offsets, itemsize, only_looks=not changed.any(), waits=waits)

    def _note_race(self, conflict: races.Conflict | None, access: Access, verb: str, place: Place | None) -> None:
        if conflict is None:
            return
        layout, other = access.argument.layout, conflict.other
        if conflict.deed == "load":
            deed = "reads it"
        elif conflict.deed == "atomic":
            deed = "atomically updates it"
        else:
            deed = "writes it" if verb == "reads" else "writes another value to it"
        message = (
            f"Program {self.grid_idx} {verb} {layout.element_at(conflict.offset)}, and program {other.program} {deed} "
            f"at {other.place}. No atomic orders the two."
        )
        self.launch.note(findings.RACE, place, layout.name, message)

    def create_barrier(self) -> None:
        self.loads.forget()

    def create_dot(self, *operands: Any) -> Any:
        self.loads.forget()  # its operands pass through shared memory, behind a barrier
        return super().create_dot(*operands)

    def create_trans(self, *operands: Any) -> Any:
        self.loads.forget()
        return super().create_trans(*operands)

    # Unwritten memory

    def _notice_poison(self, loaded: Any, access: Access, place: Place | None) -> None:
        allocation, layout = access.argument.allocation, access.argument.layout
        suspect = SUSPECTS.by_storage.get(allocation.storage) if SUSPECTS.all else None
        allocation.is_read = True
        if suspect:
            suspect.is_accounted_for = True
        if poison.is_evident(loaded.data.itemsize, is_float=loaded.dtype.is_floating()):
            lanes = poison.in_values(loaded.data)
            if not lanes.any():
                return
            unwritten = access.of(lanes)
        elif suspect or poison.ALLOCATED_AT.get(allocation.storage):
            unwritten = poison.around(allocation.bytes, access.offsets)
        else:
            return
        if not unwritten.any():
            return
        lanes = np.zeros(loaded.data.shape, np.bool_)
        lanes.flat[access.positions()[unwritten]] = True
        if not loaded.dtype.is_floating():
            loaded.data[lanes] = 0  # harmless as a loop's bound
        if suspect:
            self._taint(loaded, lanes, suspect.origin)
            return
        element = layout.element_at(int(access.offsets[unwritten.argmax()]))
        sentence = f"Program {self.grid_idx} loads {element}, which nothing has written"
        allocated = poison.ALLOCATED_AT.get(allocation.storage)
        sentence += f" since it was allocated at {allocated}." if allocated else "."
        self._taint(loaded, lanes, Origin(self.launch.kernel.__name__, place, layout.name, sentence))

    def _taint(self, handle: Any, lanes: Array, origin: Origin) -> None:
        taint.mark(handle, taint.lanes_of(handle) | lanes, origin)
        self.__class__ = _following()

    def _pass_on_poison(self, value: Any, access: Access, place: Place | None) -> None:
        if not value.taint or not (lanes := access.of(value.taint.lanes)).any():
            return
        allocation, itemsize = access.argument.allocation, value.data.itemsize
        stored = f"{access.argument.layout.element_at(int(access.offsets[lanes.argmax()]))}, at {place}"
        if poison.is_evident(itemsize, is_float=value.dtype.is_floating()):
            poison.put(allocation.bytes, access.offsets[lanes], itemsize)
            SUSPECTS.add(allocation.storage, value.taint.origin, stored)
        else:  # too narrow to be followed any further
            self._note_unwritten(value.taint.origin, f"The value reaches {stored}.")

    def _check_decision(self, handle: Any, what: str) -> None:
        if handle.taint:
            self._note_unwritten(handle.taint.origin, f"The value {what} at {places.of_caller()}.")

    def _note_unwritten(self, origin: Origin, consequence: str) -> None:
        self.launch.unwritten.setdefault((origin.place, origin.argument), (origin, consequence))

    def note_branch(self, condition: Any) -> None:
        self._check_decision(condition, "decides a branch")

    def note_loop(self, bounds: Sequence[Any], index: Any) -> None:
        for bound in bounds:
            self._check_decision(bound, "bounds a loop")
        if index is not None and self.follows_offsets and any(bound.growth for bound in bounds):
            index.growth = offsets.LOOP_INDEX

    def note_combination(self, inputs: Sequence[Any], results: Sequence[Any], spread: Callable[[Array], Array]) -> None:
        self.loads.forget()  # the threads exchange their parts behind a barrier
        if origin := taint.origin_of(*inputs):
            lanes = spread(functools.reduce(np.logical_or, map(taint.lanes_of, inputs)))
            for result in results:
                taint.mark(result, lanes.reshape(result.data.shape), origin)

    # Pointers

    def create_get_program_id(self, axis: int) -> Any:
        handle = super().create_get_program_id(axis)
        handle.growth = offsets.PROGRAM_ID if self.follows_offsets else None
        return handle

    def create_addptr(self, pointers: Any, steps: Any) -> Any:
        if steps.growth and steps.growth.strides and not self.launch.has_noted(findings.INT32_OFFSET):
            number = int(allocations.numbers_in(pointers.data.flat[:1])[0])
            argument = self.launch.arguments[number] if number < len(self.launch.arguments) else None
            if argument and (message := offsets.warning(steps, argument, self.launch.most_elements)):
                self.launch.note(findings.INT32_OFFSET, places.of_caller(), argument.layout.name, message)
        return super().create_addptr(pointers, steps)

    def create_int_to_ptr(self, addresses: Any, to: Any) -> Any:
        pointers = super().create_int_to_ptr(addresses, to)
        pointers.data = self._numbered(pointers.data)
        return pointers

    def _numbered(self, addresses: Array) -> Array:
        """Give pointers from a table the numbers of their tensors, so that they are checked like arguments."""
        numbers = np.zeros(addresses.shape, np.uint64)
        waiting = np.ones(addresses.shape, np.bool_)
        while waiting.any():
            first = int(addresses[waiting].min())
            number = self.launch.number_at(first)
            argument = self.launch.arguments[number]
            end = argument.layout.start + argument.layout.size if argument else (first | 0xFFF) + 1
            lanes = waiting & (addresses <= np.uint64(end - 1))
            numbers[lanes] = number
            waiting &= ~lanes
        return addresses + (numbers << np.uint64(SHIFT))

    def create_make_tensor_descriptor(self, *operands: Any, **options: Any) -> Any:
        has_tma = self.target and self.target.vendor == "cuda" and self.target.capability >= (9, 0)
        if has_tma and launch_limits.has_no_allocator():
            name = self.launch.kernel.__name__
            reporting.report(findings.REFUSED_LAUNCH, name, self.launched_at, launch_limits.NO_ALLOCATOR)
            raise RuntimeError("Kernel requires a runtime memory allocation, but no allocator was set.")
        return super().create_make_tensor_descriptor(*operands, **options)


for _name, _rule in offsets.RULES.items():
    setattr(Sanitizing, _name, offsets.hand_on(getattr(Builder, _name), _rule))


@functools.cache
def _following() -> Any:
    return taint.following(Sanitizing)
