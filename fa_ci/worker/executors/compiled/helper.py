"""The process that compiles kernels for the host and runs them. `apart` starts it, and sends it one call at a time.

It imports nothing of fa-ci's or of the package's. So its llvmlite meets neither Triton's LLVM nor a package's own.
"""

import contextlib
import ctypes
import functools
import importlib
import mmap
import pickle
import resource
import signal
import sys
import tempfile
from typing import Any

# Later extensions of x86 would gain nothing here, and take other paths through LLVM than those that are tested.
_FEATURES = ("avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "popcnt")
_LOADED: dict[str, ctypes.CDLL] = {}


@functools.cache
def _host() -> tuple[Any, Any]:
    llvm = importlib.import_module("llvmlite.binding")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = ",".join(f"+{name}" for name in _FEATURES if llvm.get_host_cpu_features().get(name))
    target = llvm.Target.from_default_triple()
    # Optimising would double the time that this takes, and the kernels would gain about a sixth.
    return llvm, target.create_target_machine(features=features, opt=0, reloc="pic", codemodel="small")


def compile_module(text: str) -> bytes | str:
    """Return an object file, or what LLVM has against the text."""
    llvm, machine = _host()
    try:
        module = llvm.parse_assembly(text, llvm.create_context())
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
    except RuntimeError as error:
        return str(error)
    return bytes(machine.emit_object(module))


def load(name: str, library: bytes) -> None:
    with tempfile.NamedTemporaryFile(prefix=name[:16], suffix=".so") as file:
        file.write(library)
        file.flush()
        _LOADED[name] = ctypes.CDLL(file.name)


def load_runtime(path: str) -> None:
    _LOADED["runtime"] = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)


@functools.lru_cache(maxsize=1)
def _mapped(file: int, size: int) -> Any:
    return ctypes.c_char.from_buffer(mmap.mmap(file, size))


def run(name: str, entry: str, file: int, size: int, seconds: float) -> None:
    """The launch is at the start of `file`. The limit is one of CPU time, and its signal ends this process."""
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    _LOADED["runtime"].run_launch(ctypes.byref(_mapped(file, size)), _LOADED[name][entry])
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.path.append(sys.argv[1])
    with contextlib.suppress(EOFError):  # the process that it serves has ended
        while True:
            name, *arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(globals()[name](*arguments), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
