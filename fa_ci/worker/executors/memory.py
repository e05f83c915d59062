"""The tensors that a launch can reach."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

# A pointer carries the number of its region in its highest bits, where it survives all arithmetic.
NUMBER_SHIFT = 52
MOST_REGIONS = 2048


@dataclass(eq=False)
class Region:
    """The memory that one pointer may reach: all of its tensor's storage. Addresses and sizes count bytes."""

    name: str
    tensor: Any  # None for one that is found through a table of pointers
    storage: Any
    start: int
    size: int
    # The rest is the sanitizer's.
    guards: tuple[int, int] = (0, 0)  # the bytes before and after it, where a stray access goes ahead
    is_addressed: bool = False  # the package has taken its address
    may_hold_poison: bool = False
    suspect: int = 0  # the number of the origin of the poison that a kernel has stored here

    @classmethod
    def of(cls, name: str, storage: Any, tensor: Any = None) -> Region:
        return cls(name, tensor, storage, storage.data_ptr(), storage.nbytes())


class Memory:
    def __init__(self) -> None:
        self.regions = [Region("", None, None, 0, 0)]  # the number 0 stands for memory of which nothing is known
        self.origin_count = 1  # the numbers that `Region.suspect` has taken, and 0
        # Gives the tensors that a table of pointers can name. It is called only if a kernel has such a pointer.
        self.find_tables: Callable[[], Iterable[Region]] = tuple

    def add(self, name: str, tensor: Any) -> int:
        """Return the pointer that stands for a tensor."""
        address: int = tensor.data_ptr()
        tensor = tensor if hasattr(tensor, "untyped_storage") else getattr(tensor, "base", None)  # `triton.reinterpret`
        if not hasattr(tensor, "untyped_storage") or len(self.regions) == MOST_REGIONS:
            return address
        self.regions.append(Region.of(name, tensor.untyped_storage(), tensor))
        return address + ((len(self.regions) - 1) << NUMBER_SHIFT)

    def add_tables(self) -> None:
        self.regions += self.find_tables()
        del self.regions[MOST_REGIONS:]
