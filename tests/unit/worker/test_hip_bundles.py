import struct
import zlib

import pytest

from fa_ci.worker.compilers.binaries import hip


def bundle(*ids):
    entries = b"".join(struct.pack("<QQQ", 0x3030, 1, len(each)) + each for each in ids)
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids)) + entries


def test_plain_and_compressed_bundles_are_read(tmp_path):
    plain = bundle(b"host-x86_64-unknown-linux-gnu-", b"hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-")
    inner = bundle(b"hipv4-amdgcn-amd-amdhsa--gfx9-4-generic", b"hip-spirv64-amd-amdhsa--amdgcnspirv")
    packed = zlib.compress(inner)
    (tmp_path / "a.so").write_bytes(
        plain + b"CCOB" + struct.pack("<HHII8x", 2, 0, 24 + len(packed), len(inner)) + packed
    )
    assert hip.architectures(str(tmp_path / "a.so")) == ["amdgcnspirv", "gfx9-4-generic", "gfx90a"]


def test_a_library_with_no_bundle_is_an_error(tmp_path):
    (tmp_path / "a.so").write_bytes(b"nothing")
    with pytest.raises(hip.UnreadableError):
        hip.architectures(str(tmp_path / "a.so"))
