"""Compiles an executor's C into a library, once for each kind of machine."""

from __future__ import annotations

import ctypes
import fcntl
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fa_ci.records.variables import EXECUTOR_CACHE_VARIABLE

# Integers wrap around, lanes are read as more than one type, and no operation may be fused behind our back.
FLAGS = (
    *("-std=gnu11", "-O3", "-fPIC", "-fvisibility=hidden", "-fwrapv", "-fno-strict-aliasing"),
    *("-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"),
)
SHARED_HEADERS = Path(__file__).with_name("native")
_FLAGS_BY_FILE = {"dots.c": ("-ffp-contract=fast",)}
_FLAGS_BY_MACHINE = {"x86_64": ("-march=native",)}  # every aarch64 has the vector instructions that are needed


class BuildError(RuntimeError):
    """The machine cannot build the executor. That is no fault of the package."""


def words(names: str) -> list[tuple[str, type]]:
    """Return the fields of a structure that Python shares with C. All are of 64 bits, so that neither pads it."""
    return [(name, ctypes.c_int64) for name in names.split()]


def cache_folder() -> Path:
    if named := os.environ.get(EXECUTOR_CACHE_VARIABLE):
        return Path(named)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fa-ci", "executors")


def library_of(sources: Path) -> Path:
    """Return the library of the C files in a folder. Of several processes that need it, one builds it."""
    library = cache_folder() / f"{sources.parent.name}-{_digest(sources)}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with open(library.with_suffix(".lock"), "w", encoding="utf-8") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                build(sources, library, _compiler(), _FLAGS_BY_MACHINE.get(platform.machine(), ()))
    return library


def build(sources: Path, library: Path, compiler: Sequence[str], flags: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:

        def compile_one(file: Path) -> str:
            output = os.path.join(folder, f"{file.stem}.o")
            own = (*FLAGS, *_FLAGS_BY_FILE.get(file.name, ()), *flags, "-I", str(SHARED_HEADERS))
            _call([*compiler, *own, "-c", str(file), "-o", output])
            return output

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            objects = list(pool.map(compile_one, sorted(sources.glob("*.c"))))
        unfinished = os.path.join(folder, library.name)
        _call([*compiler, *flags, "-shared", *objects, "-lm", "-o", unfinished])
        os.replace(unfinished, library)


def link(object_code: bytes) -> bytes:
    """Make a library of one object file."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.o").write_bytes(object_code)
        _call([*_compiler(), "-shared", f"{folder}/kernel.o", "-lm", "-o", f"{folder}/kernel.so"])
        return Path(folder, "kernel.so").read_bytes()


def _compiler() -> list[str]:
    named = shlex.split(os.environ.get("CC", ""))
    for command in [named] if named else [["cc"], ["gcc"], ["clang"]]:
        if shutil.which(command[0]):
            return command
    missing = f"CC names {named[0]}, which is not installed" if named else "there is none"
    raise BuildError(
        f"Emulated kernels need a C compiler, and {missing}. Install gcc or clang with the C library's headers, "
        "such as with `apt install gcc libc6-dev` or `dnf install gcc`, or name a compiler in CC."
    )


def _call(command: Sequence[str]) -> None:
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if done.returncode:
        raise BuildError(
            f"{command[0]} cannot build the executor of emulated kernels. It needs gcc 8 or clang 10 or later, with "
            f"the C library's headers (`apt install gcc libc6-dev`).\n{done.stderr[-1500:]}"
        )


def _digest(sources: Path) -> str:
    """A cache can be shared between machines and images, so the name holds the CPU's features and the C library."""
    features = re.search(r"^(flags|Features).*", Path("/proc/cpuinfo").read_text(encoding="utf-8"), re.MULTILINE)
    machine = (platform.machine(), features and features[0], platform.libc_ver())
    digest = hashlib.sha256(repr((machine, os.environ.get("CC"), FLAGS, _FLAGS_BY_FILE)).encode())
    for file in sorted([*sources.glob("*.[ch]"), *SHARED_HEADERS.glob("*.h")]):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
