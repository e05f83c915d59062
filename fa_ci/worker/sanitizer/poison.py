"""Marks the memory that nothing has written, by filling it with a pattern that no computation gives.

The pattern is a NaN in fp16, bf16, fp32 and fp64. Whatever writes the memory removes the mark, so fa-ci need not
know torch's operations, and a copy of unwritten memory is marked too.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import tempfile
from typing import IO, Any

import numpy as np
import torch

from fa_ci.worker.device import storages
from fa_ci.worker.executors.source.programs import Array

BYTES = np.array([0xFA, 0x7F], np.uint8)
_BY_SIZE = {size: np.tile(BYTES, size // 2).view(f"u{size}")[0] for size in (2, 4, 8)}
_SAME_SIZE = {2: torch.int16, 4: torch.int32, 8: torch.int64}
_BLOCK = 4 << 20
_SEARCHED_AT_ONCE = 1 << 18
_LAZY_FROM = 64 << 20
_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000


def fill(storage: Any) -> None:
    memory = storages.bytes_of(storage)
    if memory.size < _LAZY_FROM:
        _write(memory)
        return
    first = -storage.data_ptr() % mmap.PAGESIZE
    end = first + (memory.size - first) // _BLOCK * _BLOCK
    _write(memory[:first])
    _write(memory[end:])
    for offset in range(first, end, _BLOCK):
        _map_over(storage.data_ptr() + offset)


def _write(memory: Array) -> None:
    memory[: memory.size // 2 * 2].view(np.uint16).fill(_BY_SIZE[2])


@functools.cache
def _block_of_poison() -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(BYTES.tobytes() * (_BLOCK // 2))
    file.flush()
    return file


def _map_over(address: int) -> None:
    """Map one block of poison in as a private copy. So a huge tensor takes memory only where it is written."""
    call = ctypes.CDLL(None, use_errno=True).mmap
    call.restype = ctypes.c_void_p
    flags = mmap.MAP_PRIVATE | _MAP_FIXED | _MAP_NORESERVE
    place, size, readable = ctypes.c_void_p(address), ctypes.c_size_t(_BLOCK), mmap.PROT_READ | mmap.PROT_WRITE
    if call(place, size, readable, flags, _block_of_poison().fileno(), ctypes.c_long(0)) != address:
        raise OSError(ctypes.get_errno(), "fa-ci cannot poison a large tensor")


def is_evident(itemsize: int, *, is_float: bool) -> bool:
    """Say whether a value of this type shows by itself that it is poison. A narrow integer has it by chance."""
    return itemsize >= 4 or (itemsize == 2 and is_float)


def in_values(values: Array) -> Array:
    return values.view(f"u{values.itemsize}") == _BY_SIZE[values.itemsize]


def _bits_of(tensor: Any) -> Array:
    size = tensor.element_size()
    return tensor.detach().resolve_neg().view(_SAME_SIZE[size]).numpy().view(f"u{size}")


def elements_of(tensor: Any) -> Array:
    """Say for each element whether it is poison, as far as its type can show that."""
    if tensor.is_complex() or not is_evident(tensor.element_size(), is_float=tensor.is_floating_point()):
        return np.zeros(tensor.shape, np.bool_)
    return np.asarray(in_values(_bits_of(tensor)))


def put_into(tensor: Any, elements: Array) -> None:
    _bits_of(tensor)[elements] = _BY_SIZE[tensor.element_size()]


def put(storage: Any, elements: Array, itemsize: int) -> None:
    storages.bytes_of(storage)[: elements.size * itemsize].view(f"u{itemsize}")[elements] = _BY_SIZE[itemsize]


def first_in(storage: Any, start: int, itemsize: int) -> int | None:
    """Return the offset of the first element from `start` on that has the pattern."""
    memory = storages.bytes_of(storage)
    elements = memory[: memory.size // itemsize * itemsize].view(f"u{itemsize}")
    first = start // itemsize
    if first < elements.size and elements[first] == _BY_SIZE[itemsize]:
        return start
    for at in range(first, elements.size, _SEARCHED_AT_ONCE):
        found = in_values(elements[at : at + _SEARCHED_AT_ONCE])
        if found.any():
            return (at + int(found.argmax())) * itemsize
    return None
