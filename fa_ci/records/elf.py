"""Tells whether a shared library holds GPU code, going by the names of its sections."""

import mmap
import os
import struct

_SECTIONS = {b".nv_fatbin\0": "cuda", b".hip_fatbin\0": "rocm"}
_HEADER_BYTES = 64


def vendor_of_gpu_code(path: str | os.PathLike[str]) -> str | None:
    """The file can be gigabytes long, so it is mapped and not read."""
    with open(path, "rb") as file:
        header = file.read(_HEADER_BYTES)
        if len(header) < _HEADER_BYTES or not header.startswith(b"\x7fELF\x02"):  # a 64-bit ELF file
            return None
        (table_at,) = struct.unpack_from("<Q", header, 0x28)
        entry_size, _, index_of_names = struct.unpack_from("<HHH", header, 0x3A)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as elf:
            at = table_at + entry_size * index_of_names + 0x18
            if at + 16 > len(elf):  # it is cut short, and nothing can load it
                return None
            start, size = struct.unpack_from("<QQ", elf, at)
            names = elf[start : start + size]
    return next((vendor for section, vendor in _SECTIONS.items() if section in names), None)
