"""What is known about the running launch: its memory, its accesses, and the faults found so far."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fa_ci.records.findings import OUT_OF_BOUNDS, Kind, Layout
from fa_ci.worker.emulation.interpreter.allocations import ALLOCATIONS
from fa_ci.worker.emulation.interpreter.floats import Array
from fa_ci.worker.emulation.sanitizer import poison, races, reporting, storages
from fa_ci.worker.emulation.sanitizer.suspects import Origin
from fa_ci.worker.emulation.sanitizer.torch_calls import ADDRESSED, GIVEN_TO
from fa_ci.worker.tracebacks.places import Place


@dataclass(eq=False)
class Allocation:
    storage: Any
    bytes: Array
    history: races.History
    is_read: bool = False


@dataclass(frozen=True)
class Argument:
    """A tensor that the kernel can reach. Views of one tensor share their allocation."""

    layout: Layout
    allocation: Allocation
    holds_indices: bool
    whole: Layout  # differs from `layout` in a guarded buffer, where that has only the tensor's own part


@dataclass(frozen=True)
class Access:
    """The lanes of a load, a store or an atomic that are not masked, and lie inside one allocation."""

    argument: Argument
    offsets: Array  # in bytes from the allocation's start, one for each of those lanes
    lanes: Array | None  # a mask in the shape of the block; None stands for all of it

    def of(self, block: Array) -> Array:
        """Pick these lanes from an array in the shape of the block."""
        return block.reshape(-1) if self.lanes is None else block[self.lanes]

    def values(self, itemsize: int) -> Array:
        """Return the bits that are in memory now."""
        memory = self.argument.allocation.bytes
        return memory[: memory.size // itemsize * itemsize].view(f"u{itemsize}")[self.offsets // itemsize]

    def positions(self) -> Array:
        return np.arange(self.offsets.size) if self.lanes is None else np.flatnonzero(self.lanes)


@dataclass
class _Fault:
    message: str
    programs: set[races.Program] = field(default_factory=set)


class Launch:
    def __init__(self, kernel: Any, remark: str) -> None:
        self.kernel = kernel
        self.order = races.Order()
        self.allocations: dict[int, Allocation] = {}
        self.has_reached_unknown_memory = False
        self.unwritten: dict[object, tuple[Origin, str]] = {}  # what has done harm within the launch, by its load
        self._remark = remark
        self._faults: dict[tuple[Kind, Place | None, str], _Fault] = {}
        self._addressed: list[tuple[Any, Layout]] | None = None
        self.arguments: list[Argument | None] = [None]  # by the number in their pointers
        with storages.unseen():
            for name, tensor in ALLOCATIONS.tensors:
                holds_indices = not tensor.is_floating_point() and tensor.element_size() >= 4
                self._add(tensor.untyped_storage(), Layout.of(name, tensor), holds_indices=holds_indices)
                if poison.ALLOCATED_AT.get(tensor.untyped_storage()):
                    GIVEN_TO.put(tensor.untyped_storage(), (kernel, name))
        self.most_elements = max((math.prod(each.layout.shape) for each in self.arguments if each), default=0)

    def _add(self, storage: Any, layout: Layout, *, holds_indices: bool = False) -> None:
        whole = layout
        if own_part := storages.GUARDED.get(storage):
            layout = replace(layout, start=layout.start + own_part[0], size=own_part[1])
        if storage._cdata not in self.allocations:
            memory, history = storages.bytes_at(layout.start, layout.size), races.History(layout.size, self.order)
            self.allocations[storage._cdata] = Allocation(storage, memory, history)
        self.arguments.append(Argument(layout, self.allocations[storage._cdata], holds_indices, whole))

    def number_at(self, address: int) -> int:
        """Return the number of the tensor that holds an address from a table of pointers, or 0 if none is known."""
        for number, argument in enumerate(self.arguments):
            if argument and 0 <= address - argument.layout.start < argument.layout.size:
                return number
        if self._addressed is None:
            self._addressed = list(ADDRESSED.living())
        for storage, layout in self._addressed:
            is_in_place = storage.data_ptr() == layout.start and storage.nbytes() == layout.size
            if is_in_place and 0 <= address - layout.start < layout.size and ALLOCATIONS.add(layout.start, layout.size):
                self._add(storage, layout)
                return len(self.arguments) - 1
        return 0

    def note(self, kind: Kind, place: Place | None, argument: str, message: str) -> None:
        """Record a fault of the running program. Each is reported once, when the launch ends."""
        if kind is not OUT_OF_BOUNDS and getattr(self.kernel, "fa_ci_is_generated", False):
            return  # a package decides what Inductor's kernels index, and nothing else about them
        self._faults.setdefault((kind, place, argument), _Fault(message)).programs.add(self.order.program)

    def has_noted(self, kind: Kind) -> bool:
        return any(noted == kind for noted, _, _ in self._faults)

    def report(self) -> None:
        for origin, consequence in self.unwritten.values():
            origin.report(consequence)
        for (kind, place, argument), fault in self._faults.items():
            sentences = [fault.message, self._remark]
            if len(fault.programs) > 1 and not kind.once_per_kernel:
                sentences.insert(1, f"{len(fault.programs):,} programs of the launch have this fault.")
            reporting.report(kind, self.kernel.__name__, place, " ".join(filter(None, sentences)), argument=argument)
