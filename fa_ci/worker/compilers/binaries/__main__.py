"""Tells the host what each library holds: `python -m fa_ci.worker.compilers.binaries FILE...`"""

import re
import shutil
import subprocess
import sys
from collections.abc import Sequence

from fa_ci.records.elf import vendor_of_gpu_code
from fa_ci.records.events import BinaryKernel, LibraryRead
from fa_ci.records.messages import emit
from fa_ci.worker.compilers import cuobjdump
from fa_ci.worker.compilers.binaries import hip


def read(path: str) -> LibraryRead:
    try:
        if vendor_of_gpu_code(path) == "rocm":
            return LibraryRead(path, code=hip.architectures(path))
        parts = cuobjdump.of_library(path)
    except (cuobjdump.UnreadableError, hip.UnreadableError) as error:
        return LibraryRead(path, error=str(error))
    names = _readable(list({usage.function: None for part in parts for usage in part.kernels}))
    return LibraryRead(
        path,
        code=sorted({part.arch for part in parts if not part.is_ptx}),
        ptx=sorted({part.arch for part in parts if part.is_ptx}),
        kernels=[
            BinaryKernel(
                signature=names[usage.function],
                arch=part.arch,
                registers=usage.registers,
                spills=usage.spills,
                static_shared_bytes=usage.static_shared_bytes,
            )
            for part in parts
            for usage in part.kernels
        ],
    )


def _readable(mangled: Sequence[str]) -> dict[str, str]:
    """Demangle the names, where binutils is installed."""
    if not shutil.which("c++filt"):
        return {name: name for name in mangled}
    text = subprocess.run(["c++filt"], input="\n".join(mangled), capture_output=True, text=True, check=True).stdout
    # nvcc gives an anonymous namespace a name that changes with the file's path.
    return dict(zip(mangled, re.sub(r"\(anonymous namespace\)::", "", text).splitlines(), strict=True))


if __name__ == "__main__":
    for file in sys.argv[1:]:
        emit(read(file))
