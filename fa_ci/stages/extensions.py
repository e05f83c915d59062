"""The part of the compile stage that reads the package's CUDA and HIP extensions."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fa_ci.analysis import binaries
from fa_ci.errors import InfrastructureError
from fa_ci.execution import failures
from fa_ci.records.elf import vendor_of_gpu_code
from fa_ci.records.events import BinaryKernel, Event, LibraryRead, of_kind
from fa_ci.records.result import Kernel
from fa_ci.records.targets import Target
from fa_ci.reports import phrases
from fa_ci.runs.context import VerifiedRun

_COMPILERS = {"cuda": "nvcc", "rocm": "hipcc"}
_ARCH_LISTS = {"cuda": "TORCH_CUDA_ARCH_LIST", "rocm": "PYTORCH_ROCM_ARCH"}


def find(run: VerifiedRun) -> dict[Path, str]:
    """Return the package's libraries with GPU code, each with its name in reports.

    They are those that its install added. If it added none, they are those in its source, as after a build in place.
    """
    copy, *layers = run.installed.own_folders
    installed = [packages for layer in layers for packages in layer.glob("env/lib/python*/site-packages")]
    module = (run.job.package.module or "").partition(".")[0]
    for folders in (installed, [copy]):
        found = {
            path: str(path.relative_to(folder))
            for folder in folders
            for path in sorted(folder.rglob("*.so*"))
            if re.search(r"\.so[.\d]*$", path.name) and path.is_file() and not path.is_symlink()
            if not _is_of_a_dependency(path.relative_to(folder), module) and vendor_of_gpu_code(path)
        }
        if found:
            return found
    return {}


def _is_of_a_dependency(path: Path, module: str) -> bool:
    """An install command can bring the vendor's libraries along, whose code would hide that the package has none."""
    top = path.parts[0]
    return "site-packages" in path.parts or (top in ("nvidia", "torch", "triton") and top != module)


def check(run: VerifiedRun, names: dict[Path, str], targets: Sequence[Target]) -> list[Kernel]:
    events: list[Event] = []
    argv = run.launcher.worker_module("compilers.binaries", *map(str, names))
    outcome = run.launcher.run(argv, None, run.log, events.append)
    if outcome.code:
        raise InfrastructureError(f"fa-ci cannot read the package's extensions: {failures.last_error(outcome)}")
    libraries = {names[Path(each.path)]: each for each in of_kind(LibraryRead, events)}
    for name, library in libraries.items():
        if library.error:
            raise InfrastructureError(f"fa-ci cannot read {name}: {library.error}")
    if any(library.kernels for library in libraries.values()):
        run.result.leave_out("extension-fit")
    return [kernel for target in targets for kernel in _for_target(run, libraries, target)]


def _for_target(run: VerifiedRun, libraries: dict[str, LibraryRead], target: Target) -> Iterator[Kernel]:
    """Fail only if no library suits. Packages hold one for each kind of GPU or each toolkit, and choose at run time."""
    lacking = []
    for name, library in libraries.items():
        code, ptx = binaries.machine_code_for(target, library.code), binaries.ptx_for(target, library.ptx)
        if code:
            kernels = {each.signature: each for each in library.kernels if each.arch == code}.values()
            yield from [_record(name, target, each) for each in kernels] or [_record(name, target)]
        elif ptx:
            run.result.leave_out("only-ptx", arch=target.arch, library=name, ptx=ptx)
            yield _record(name, target)
        else:
            lacking.append(name)
    if len(lacking) == len(libraries):
        yield _missing(libraries, target)
    elif lacking:
        run.result.leave_out("library-lacks-code", arch=target.arch, libraries=phrases.some(lacking))


def _record(library: str, target: Target, kernel: BinaryKernel | None = None) -> Kernel:
    record = Kernel(
        name=Path(library).name.partition(".")[0],
        arch=target.arch,
        triton="",
        shared_bytes=None,
        limit_bytes=target.shared_bytes,
        status="fits",
        source=library,
        compiler=_COMPILERS[target.vendor],
    )
    if kernel:
        record.name = re.split(r"[<(]", kernel.signature.removeprefix("void "))[0]
        record.launch = kernel.signature.removeprefix("void ").removeprefix(record.name)
        record.registers, record.spills = kernel.registers, kernel.spills
        record.shared_bytes = kernel.static_shared_bytes
    return record


def _missing(libraries: dict[str, LibraryRead], target: Target) -> Kernel:
    record = _record(next(iter(libraries)), target)
    code = ", ".join(dict.fromkeys(arch for each in libraries.values() for arch in each.code)) or "none"
    ptx = ", ".join(dict.fromkeys(arch for each in libraries.values() for arch in each.ptx)) or "none"
    record.status = "error"
    record.message = (
        "holds neither code for it nor PTX that it can use\n"
        f"The package has machine code for {code}, and PTX for {ptx}.\n"
        f"Build it for {target.arch} too, as with {_ARCH_LISTS[target.vendor]}, or take that out of `archs`."
    )
    return record
