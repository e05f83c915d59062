"""Finds the allocation of each lane of an access, and the lanes that lie outside theirs."""

from __future__ import annotations

import ctypes
import mmap
from dataclasses import dataclass

import numpy as np

from fa_ci.records import findings
from fa_ci.worker.emulation.interpreter.allocations import SHIFT, numbers_in
from fa_ci.worker.emulation.interpreter.floats import Array
from fa_ci.worker.emulation.sanitizer.launch import Access, Argument, Launch
from fa_ci.worker.emulation.sanitizer.torch_calls import ADDRESSED
from fa_ci.worker.tracebacks.places import Place

_LIBC = ctypes.CDLL(None)


@dataclass(frozen=True)
class Resolved:
    addresses: Array  # the real ones, in the shape of the block
    mask: Array  # without the lanes that stray
    accesses: list[Access]
    strays: Array | None = None


def resolve(launch: Launch, pointers: Array, mask: Array, itemsize: int, verb: str, place: Place | None) -> Resolved:
    lanes = None if mask.all() else mask
    active = (pointers.reshape(-1) if lanes is None else pointers[lanes]).view(np.int64)
    if not active.size:
        return Resolved(pointers, mask, [])
    lowest = int(active.min())
    number = lowest >> SHIFT
    if 0 < number < len(launch.arguments) and (argument := launch.arguments[number]):
        start = (number << SHIFT) + argument.layout.start
        if start <= lowest and int(active.max()) + itemsize <= start + argument.layout.size:  # nearly always
            return Resolved(pointers - np.uint64(number << SHIFT), mask, [Access(argument, active - start, lanes)])
    return _resolve_each(launch, pointers, mask, itemsize, verb, place)


def _resolve_each(
    launch: Launch, pointers: Array, mask: Array, itemsize: int, verb: str, place: Place | None
) -> Resolved:
    numbers = numbers_in(pointers)
    numbers = np.where(numbers < len(launch.arguments), numbers, 0)  # a higher one comes from a garbage offset
    addresses = pointers.astype(np.int64) - (numbers << SHIFT)
    _follow_differences(launch, numbers, addresses, mask)
    strays, accesses = np.zeros(mask.shape, np.bool_), []
    for number in np.unique(numbers[mask]).tolist():
        own, argument = mask & (numbers == number), launch.arguments[number]
        if argument is None:
            launch.has_reached_unknown_memory = True
            outside = own & ~_is_mapped(addresses, own)
            if outside.any():
                message = f"Program {launch.order.program} {verb} through a pointer that leads to no tensor."
                launch.note(findings.OUT_OF_BOUNDS, place, "", message)
        else:
            offsets = addresses - argument.layout.start
            outside = own & ((offsets < 0) | (offsets + itemsize > argument.layout.size))
            if outside.any():
                _note(launch, argument, offsets[outside], itemsize, verb, place)
            if (inside := own & ~outside).any():
                accesses.append(Access(argument, offsets[inside], inside))
            whole = argument.whole  # a stray in a buffer's guard goes ahead, so that the case fails as on a GPU
            outside &= (addresses < whole.start) | (addresses + itemsize > whole.start + whole.size)
        strays |= outside
    return Resolved(addresses.astype(np.uint64), mask & ~strays, accesses, strays)


def _follow_differences(launch: Launch, numbers: Array, addresses: Array, mask: Array) -> None:
    """Allow `base + (other.data_ptr() - base.data_ptr())`, if the package has taken both addresses."""
    for number in np.unique(numbers[mask]).tolist():
        argument = launch.arguments[number]
        if argument is None or ADDRESSED.get(argument.allocation.storage) is None:
            continue
        offsets = addresses - argument.layout.start
        lanes = mask & (numbers == number)
        if ((offsets[lanes] >= 0) & (offsets[lanes] < argument.layout.size)).any():
            continue  # a block that runs over the end is a fault, wherever it lands
        other = launch.number_at(int(addresses[lanes][0]))
        if (target := launch.arguments[other]) and ADDRESSED.get(target.allocation.storage):
            numbers[lanes] = other


def _note(launch: Launch, argument: Argument, offsets: Array, itemsize: int, verb: str, place: Place | None) -> None:
    layout, first = argument.layout, int(offsets[0])
    message = f"Program {launch.order.program} {verb} {layout.stray_at(first)}."
    if first < 0 <= first + (itemsize << 32) < layout.size:
        message += " Its offset has wrapped around in 32 bits: cast the index with `.to(tl.int64)` first."
    launch.note(findings.OUT_OF_BOUNDS, place, layout.name, message)


def _is_mapped(addresses: Array, lanes: Array) -> Array:
    """Say which addresses this process has at all. That is all that can be known without a tensor."""
    pages = addresses // mmap.PAGESIZE
    answer = ctypes.create_string_buffer(1)
    mapped = [
        page
        for page in np.unique(pages[lanes]).tolist()
        if page > 0 and _LIBC.mincore(ctypes.c_void_p(page * mmap.PAGESIZE), ctypes.c_size_t(1), answer) == 0
    ]
    return np.isin(pages, mapped)
