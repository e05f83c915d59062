"""What emulation cannot do. A test that needs it is `unsupported`: it has neither passed nor failed."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from fa_ci.records.suites import CANNOT_EMULATE
from fa_ci.records.targets import Emulation
from fa_ci.worker.tracebacks import places

_LOG_VARIABLE = "FA_CI_GAP_LOG"

# What others raise when they look for the GPU that the package was told about. None of it is said on a real GPU.
_SIGNS = {
    r"\b(lib(cuda|cudart|c10_cuda|c10_hip|torch_cuda|torch_hip|amdhip64|nvrtc|nvidia-ml)\.so)[.\d]*: cannot open": (
        "a compiled extension that needs {1}"
    ),
    r"Torch not compiled with CUDA|Found no NVIDIA driver|No (CUDA|HIP) GPUs are available|not linked with support for"
    r" cuda|Tried to instantiate dummy base class|type torch\.cuda\.\w+ not available|without ATen_cuda library"
    r"|module 'torch._C' has no attribute '_cuda_": "a part of torch that needs the GPU's driver",
    r"CUDA_ERROR_NO_DEVICE|(cuda|hip)ErrorNoDevice|cudaErrorInsufficientDriver|no (CUDA|ROCm)-capable device"
    r"|CUDA driver version is insufficient|NVML Shared Library Not Found": "a library that calls the GPU's driver",
    r"Could not run '([\w:.]+)' with arguments from the 'CPU' backend": "the operator {1}, which has no CPU kernel",
    r"\"(\w+_cpu\w*)\" not implemented for '(\w+)'": "the operator {1} on {2}, which the CPU lacks",
    r"No viable backend for scaled_dot_product_attention": "a back end of SDPA that the CPU lacks",
    r"Attempting to deserialize object on a CUDA device": "torch.load onto the GPU",
    r"ProcessGroupNCCL is only supported with GPUs|Distributed package doesn't have NCCL": "NCCL",
}


class CannotEmulateError(Exception):
    def __init__(self, gap: str) -> None:
        super().__init__(f"{CANNOT_EMULATE} {gap}")
        self.gap = gap


def refuse(construct: str, place: places.Place | None = None) -> NoReturn:
    """Stop at a construct that needs a GPU. It is recorded first, because the package may catch the error."""
    gap = _at(construct, place or places.of_caller())
    if log := os.environ.get(_LOG_VARIABLE):
        with contextlib.suppress(FileNotFoundError), open(log, "r+", encoding="utf-8") as file:
            file.write(f"{gap}\n")
    raise CannotEmulateError(gap)


def behind(error: BaseException) -> str | None:
    """Return the gap of emulation that caused `error`, if one did."""
    emulation = Emulation.current()
    if emulation is None:
        return None
    for each in places.chain(error):
        if isinstance(each, CannotEmulateError):
            return each.gap
        if emulation.target is None:
            continue  # the package was promised no GPU, so it should not have looked for one
        for pattern, construct in _SIGNS.items():
            if found := re.search(pattern, str(each)):
                return _at(construct.format(found[0], *found.groups()), places.of_error(each))
    return None


def _at(construct: str, place: places.Place | None) -> str:
    return f"{construct} at {place}" if place else construct


class Log:
    """Holds a gap that this process or one of its children met, whether or not the error was caught."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def take(self) -> str | None:
        if self._path.stat().st_size == 0:
            return None
        gap = self._path.read_text(encoding="utf-8", errors="replace").partition("\n")[0]
        self._path.write_bytes(b"")
        return gap


@contextlib.contextmanager
def logging() -> Iterator[Log]:
    with tempfile.NamedTemporaryFile(prefix="fa-ci-gaps-") as file:
        os.environ[_LOG_VARIABLE] = file.name
        try:
            yield Log(Path(file.name))
        finally:
            os.environ.pop(_LOG_VARIABLE, None)
