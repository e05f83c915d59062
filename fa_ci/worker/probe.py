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
from typing import Any

from fa_ci.records.events import clip, emit
from fa_ci.records.survey import Distribution, Survey
from fa_ci.worker.emulation import gaps
from fa_ci.worker.survey import survey


def describe(name: str) -> dict[str, Any]:
    emit("importing", name=name)
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return {"name": name, "error": clip(f"{type(error).__name__}: {error}", 600), "needs_gpu": gaps.behind(error)}
    places = [str(module.__file__)] if getattr(module, "__file__", None) else list(getattr(module, "__path__", ()))
    version = getattr(module, "__version__", None)
    return {"name": name, "places": [os.path.realpath(place) for place in places], "version": version and str(version)}


def shadowing(name: str, distribution: Distribution | None) -> dict[str, str]:
    """Where `name` comes from, if that is not the distribution that should provide it."""
    spec = importlib.util.find_spec(name)
    own = os.path.realpath(os.path.join(distribution.site, name, "__init__.py")) if distribution else ""
    # An editable install has no folder beside its metadata.
    if spec is None or not os.path.exists(own) or os.path.realpath(spec.origin or "") == own:
        return {}
    return {"origin": str(spec.origin), "shadows": os.path.dirname(own)}


def describe_gpu() -> dict[str, Any]:
    import torch

    if not torch.cuda.is_available():
        return {"error": f"torch {torch.__version__} finds no GPU"}
    try:
        device = torch.cuda.get_device_properties(0)
        if float(torch.ones(8, device="cuda").sum()) != 8:
            return {"error": f"{device.name} gets a sum of eight ones wrong"}
    except RuntimeError as error:
        return {"error": clip(str(error), 600)}
    if torch.version.hip:
        return {"name": device.name, "arch": getattr(device, "gcnArchName", "").partition(":")[0]}
    return {"name": device.name, "arch": f"sm_{device.major}{device.minor}"}


def check_triton() -> str | None:
    if importlib.util.find_spec("triton.runtime") is None:
        return None  # it cannot run a kernel at all, so no wrong answer can come from it
    from fa_ci.worker.emulation.self_test import first_wrong_answer

    return first_wrong_answer()


def main(device: str, module: str | None = None) -> None:
    text = json.dumps(survey())
    emit("survey", survey=text)
    found = Survey.parse(text)
    owners = {"numpy": found.find("numpy"), "torch": found.torch, "triton": found.triton}
    present = [name for name in owners if importlib.util.find_spec(name)]
    imported = {name: shadowing(name, owners[name]) | describe(name) for name in present}
    for each in imported.values():
        emit("module", **each)
    usable = {name for name, each in imported.items() if "error" not in each}
    on_gpu = device in ("gpu", "kernel")
    if on_gpu and "torch" in usable:
        emit("importing", name="the GPU")
        emit("gpu", **(gpu := describe_gpu()))
        if device == "kernel" and "triton" in usable and "error" not in gpu:
            emit("importing", name="a kernel on the GPU")
            emit("kernel", error=check_triton())
    if not on_gpu and usable == {"numpy", "torch", "triton"}:
        emit("importing", name="the interpreter")
        emit("interpreter", error=check_triton())
    if module:
        emit("package", **describe(module))
    emit("done")


if __name__ == "__main__":
    main(*sys.argv[1:])
