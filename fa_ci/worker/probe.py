"""Reports what this environment really imports: `python -m fa_ci.worker.probe DEVICE [MODULE]`.

The device `kernel` is a GPU that is also to run a Triton kernel.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys
import traceback
from typing import TypeVar

from fa_ci.records.events import GpuProbed, Imported, Loading, PackageImported, ProbeDone, SelfTested, Surveyed
from fa_ci.records.messages import emit
from fa_ci.records.survey import Distribution, Survey
from fa_ci.records.targets import Target
from fa_ci.records.text import clip
from fa_ci.worker import gaps
from fa_ci.worker.environment.survey import survey
from fa_ci.worker.executors.building import BuildError
from fa_ci.worker.executors.source import interface

Report = TypeVar("Report", bound=Imported)


def try_import(name: str, kind: type[Report]) -> Report:
    emit(Loading(name, "package" if kind is PackageImported else "triton" if name == "triton" else "machine"))
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return kind(name, error=clip(f"{type(error).__name__}: {error}", 600), needs_gpu=gaps.behind(error))
    places = [str(module.__file__)] if getattr(module, "__file__", None) else list(getattr(module, "__path__", ()))
    version = getattr(module, "__version__", None)
    return kind(name, places=[os.path.realpath(place) for place in places], version=str(version) if version else None)


def try_library(name: str, distribution: Distribution | None) -> Imported:
    """Import a library. Note where it comes from, if that is not the distribution that should provide it."""
    spec = importlib.util.find_spec(name)
    own = os.path.realpath(os.path.join(distribution.site, name, "__init__.py")) if distribution else ""
    report = try_import(name, Imported)
    # An editable install has no folder beside its metadata.
    if spec and os.path.exists(own) and os.path.realpath(spec.origin or "") != own:
        report.origin, report.shadows = str(spec.origin), os.path.dirname(own)
    return report


def try_gpu() -> GpuProbed:
    import torch

    if not torch.cuda.is_available():
        return GpuProbed(error=f"torch {torch.__version__} finds no GPU")
    try:
        device = torch.cuda.get_device_properties(0)
        if float(torch.ones(8, device="cuda").sum()) != 8:
            return GpuProbed(error=f"{device.name} gets a sum of eight ones wrong")
    except RuntimeError as error:
        return GpuProbed(error=clip(str(error), 600))
    if torch.version.hip:
        return GpuProbed(name=device.name, arch=getattr(device, "gcnArchName", "").partition(":")[0])
    return GpuProbed(name=device.name, arch=f"sm_{device.major}{device.minor}")


def check_triton() -> str | None:
    if importlib.util.find_spec("triton.runtime") is None:
        return None  # it cannot run a kernel at all, so no wrong answer can come from it
    from fa_ci.worker.self_test import first_wrong_answer

    return first_wrong_answer()


def check_emulation() -> SelfTested:
    try:
        interface.library()
    except BuildError as error:
        return SelfTested(str(error), is_the_machines=True)
    from fa_ci.worker.device.known_answers import first_fault

    if Target.in_use() and (fault := first_fault()):
        return SelfTested(fault, is_the_machines=True)
    return SelfTested(check_triton())


def main(device: str, module: str | None = None) -> None:
    text = json.dumps(survey())
    emit(Surveyed(text))
    found = Survey.parse(text)
    usable = set()
    for name, owner in {"numpy": found.find("numpy"), "torch": found.torch, "triton": found.triton}.items():
        if importlib.util.find_spec(name):
            report = try_library(name, owner)
            emit(report)
            if report.error is None:
                usable.add(name)
    on_gpu = device in ("gpu", "kernel")
    if on_gpu and "torch" in usable:
        emit(Loading("the GPU"))
        gpu = try_gpu()
        emit(gpu)
        if device == "kernel" and "triton" in usable and gpu.error is None:
            emit(Loading("a kernel on the GPU"))
            emit(SelfTested(check_triton()))
    if not on_gpu and usable == {"numpy", "torch", "triton"}:
        emit(Loading("an emulated kernel", "triton"))
        emit(check_emulation())
    if module:
        emit(try_import(module, PackageImported))
    emit(ProbeDone())


if __name__ == "__main__":
    main(*sys.argv[1:])
