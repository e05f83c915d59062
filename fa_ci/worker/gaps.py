"""What emulation cannot do. A test that needs it is `unsupported`: it has neither passed nor failed."""

import contextlib
import functools
import json
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from fa_ci.records.events import GapMet
from fa_ci.records.messages import emit
from fa_ci.records.suites import CANNOT_EMULATE
from fa_ci.records.targets import Emulation
from fa_ci.records.variables import AT_THE_START, EVENTS_VARIABLE, GAP_LOG_VARIABLE, value_of
from fa_ci.worker.tracebacks import places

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
    # An operator that lacks an ordinary type, or arithmetic on fp8, is an error on a GPU too.
    r"\"(\w+)\" not implemented for '(ComplexHalf)'": "the operator {1} on {2}, which the CPU lacks",
    r"\"((?:index|gather|scatter|cat|flip|take|masked|where|fill)\w*_cpu\w*)\" not implemented for "
    r"'(Float8\w+|UInt\d+)'": "the operator {1} on {2}, which the CPU lacks",
    r"No viable backend for scaled_dot_product_attention": "a back end of SDPA that the CPU lacks",
    r"Attempting to deserialize object on a CUDA device": "torch.load onto the GPU",
    r"ProcessGroupNCCL is only supported with GPUs|Distributed package doesn't have NCCL": "NCCL",
}


class CannotEmulateError(Exception):
    def __init__(self, gap: str) -> None:
        super().__init__(f"{CANNOT_EMULATE} {gap}")
        self.gap = gap

    def __reduce__(self) -> tuple[type, tuple[str]]:  # a pool of processes hands it on
        return type(self), (self.gap,)


@dataclass(frozen=True)
class Met:
    gap: str
    process: int
    is_a_question: bool = False  # such as for a kernel's registers. No value is lost if it has no answer


class _Since:
    a_kernel_has_run = False  # since the last gap of this process


def refuse(construct: str, place: places.Place | None = None, *, is_a_question: bool = False) -> NoReturn:
    """Stop at a construct that needs a GPU. It is recorded first, because the package may catch the error."""
    gap = _at(construct, place or places.of_caller())
    _Since.a_kernel_has_run &= is_a_question
    _log(Met(gap, os.getpid(), is_a_question))
    _tell_once(gap)
    raise CannotEmulateError(gap)


@functools.cache
def _tell_once(gap: str) -> None:
    emit(GapMet(gap))


def note_a_stop(gap: str) -> None:
    """Say that the gap has ended this process."""
    _log(Met(gap, os.getpid()))
    emit(GapMet(gap, has_stopped=True))


def note_a_finished_launch() -> None:
    _Since.a_kernel_has_run = True


def _log(met: Met) -> None:
    if (log := value_of(GAP_LOG_VARIABLE)) and os.path.exists(log):
        with open(log, "a", encoding="utf-8") as file:
            file.write(json.dumps(vars(met)) + "\n")


def behind(error: BaseException) -> str | None:
    """Return the gap of emulation that caused `error`, if one did."""
    emulation = Emulation.current()
    if emulation is None:
        return None
    for each in places.chain(error):
        for link in (each, each.__context__):  # a GPU would never have come into the handler of a gap
            if isinstance(link, CannotEmulateError):
                return link.gap
        if emulation.target is None:
            continue  # the package was promised no GPU, so it should not have looked for one
        for pattern, construct in _SIGNS.items():
            if found := re.search(pattern, str(each)):
                return _at(construct.format(found[0], *found.groups()), places.of_error(each))
    return None


def _at(construct: str, place: places.Place | None) -> str:
    return f"{construct} at {place}" if place else construct


class Log:
    """Holds the gaps that this process or one of its children met, whether or not their errors were caught."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def take(self) -> list[Met]:
        if self._path.stat().st_size == 0:
            return []
        lines = self._path.read_text(encoding="utf-8").splitlines(keepends=True)
        self._path.write_bytes(b"")
        return [Met(**json.loads(line)) for line in lines if line.endswith("\n")]


def in_the_way(met: Sequence[Met], error: BaseException | None, *, has_compared_values: bool) -> str | None:
    """Return the gap because of which a test has neither passed nor failed, if there is one.

    A test that went on from a gap can still fail by its own fault: if the gap cost it no value, or if it fell back on
    a kernel that does run, and then found a wrong value.
    """
    if error and (gap := behind(error)):
        return gap
    losses = [each for each in met if not each.is_a_question]
    has_fallen_back = _Since.a_kernel_has_run and all(each.process == os.getpid() for each in losses)
    return losses[0].gap if losses and not (error and has_compared_values and has_fallen_back) else None


@contextlib.contextmanager
def logging() -> Iterator[Log]:
    events = value_of(EVENTS_VARIABLE)  # the run's folder is removed even if this process is killed
    with tempfile.NamedTemporaryFile(prefix="fa-ci-gaps-", dir=events and os.path.dirname(events)) as file:
        os.environ[GAP_LOG_VARIABLE] = AT_THE_START[GAP_LOG_VARIABLE] = file.name
        try:
            yield Log(Path(file.name))
        finally:
            os.environ.pop(GAP_LOG_VARIABLE, None)
