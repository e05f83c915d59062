"""Lists the architectures in a HIP library. Its code lies in Clang's offload bundles, which can be compressed."""

from __future__ import annotations

import ctypes
import mmap
import re
import struct
import zlib
from collections.abc import Iterator

_PLAIN = b"__CLANG_OFFLOAD_BUNDLE__"
_STARTS = re.compile(_PLAIN + rb"|CCOB[\x01-\x03]\x00[\x00\x01]\x00")
_TARGET = re.compile(r"hip\w*-\w+-amd-amdhsa-\w*-([\w-]+)")
# After the magic, the version and the method: the total size from version 2 on, the plain size, and a hash.
_SIZES = {1: struct.Struct("<I8x"), 2: struct.Struct("<II8x"), 3: struct.Struct("<QQ8x")}
_ZLIB = 0
_MOST_ENTRIES = 1024


class UnreadableError(Exception):
    pass


def architectures(path: str) -> list[str]:
    found: set[str] = set()
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as library:
        for start in [each.start() for each in _STARTS.finditer(library)]:
            if library[start : start + 4] == b"CCOB":
                found.update(_targets(_decompressed(library, start), 0))
            else:
                found.update(_targets(library, start))
    if not found:
        raise UnreadableError("it has no offload bundle that fa-ci can read")
    return sorted(found)


def _targets(data: bytes | mmap.mmap, start: int) -> Iterator[str]:
    """A bundle starts with a count of entries. Each has an offset, a size, and an id with its length before it."""
    at = start + len(_PLAIN)
    (count,) = struct.unpack_from("<Q", data, at)
    at += 8
    for _ in range(count if count <= _MOST_ENTRIES else 0):  # else it is only a string of the same spelling
        _, _, length = struct.unpack_from("<QQQ", data, at)
        if length > 256:
            return  # the same, or a piece of a compressed bundle that was left as it is
        if target := _TARGET.match(data[at + 24 : at + 24 + length].decode("latin-1")):
            yield target[1]
        at += 24 + length


def _decompressed(library: mmap.mmap, start: int) -> bytes:
    version, method = struct.unpack_from("<HH", library, start + 4)
    *total, plain_size = _SIZES[version].unpack_from(library, start + 8)
    packed = library[start + 8 + _SIZES[version].size : start + (total[0] if total else 2 * plain_size)]
    if method == _ZLIB:
        return zlib.decompressobj().decompress(packed)
    try:
        zstd = ctypes.CDLL("libzstd.so.1")
    except OSError as error:
        raise UnreadableError("its code is compressed, and libzstd is not installed") from error
    zstd.ZSTD_findFrameCompressedSize.restype = zstd.ZSTD_decompress.restype = size = ctypes.c_size_t
    plain, frame = ctypes.create_string_buffer(plain_size), zstd.ZSTD_findFrameCompressedSize(packed, size(len(packed)))
    if frame > len(packed) or zstd.ZSTD_decompress(plain, size(plain_size), packed, size(frame)) != plain_size:
        raise UnreadableError("its compressed code is damaged")
    return plain.raw
