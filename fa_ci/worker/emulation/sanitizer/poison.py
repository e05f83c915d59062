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

from fa_ci.worker.emulation.interpreter.floats import Array
from fa_ci.worker.emulation.sanitizer import storages
from fa_ci.worker.tracebacks.places import Place

BYTES = np.array([0xFA, 0x7F], np.uint8)
_BY_SIZE = {size: np.tile(BYTES, size // 2).view(f"u{size}")[0] for size in (2, 4, 8)}
_BLOCK = 4 << 20
_LAZY_FROM = 64 << 20
_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000

ALLOCATED_AT: storages.Table[Place] = storages.Table()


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


def around(memory: Array, offsets: Array) -> Array:
    """Say for each offset whether the whole 4-byte word that holds it is poison."""
    words = memory[: memory.size // 4 * 4].view(np.uint32)
    if not words.size:
        return np.zeros(offsets.shape, np.bool_)
    return (offsets >> 2 < words.size) & (words.take(offsets >> 2, mode="clip") == _BY_SIZE[4])


def put(memory: Array, offsets: Array, itemsize: int) -> None:
    each_byte = (offsets[:, None] + np.arange(itemsize)).ravel()
    memory[each_byte] = BYTES[each_byte % 2]
