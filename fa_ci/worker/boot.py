"""Imported at the start of every Python process of a run, children included. Arranges emulation if it is on."""

import builtins
import importlib
import json
import os
import traceback
from types import ModuleType

from fa_ci.records.events import WorkerFault
from fa_ci.records.messages import emit
from fa_ci.records.problems import TABLES_VARIABLE
from fa_ci.records.suites import PYTEST_PLUGIN
from fa_ci.records.targets import Emulation
from fa_ci.records.variables import AT_THE_START, GPU_LOGS_VARIABLE, HIDDEN_VARIABLE, SUITE_VARIABLE, VENDOR_VARIABLE
from fa_ci.worker import endings
from fa_ci.worker.startup import checkouts, children, escapes, large_imports, vendor
from fa_ci.worker.startup.hooks import after_import

_IMPORT = builtins.__import__


def _patch(after: str, patcher: str, emulation: Emulation, function: str = "install") -> None:
    def hook(module: ModuleType) -> None:
        programs_import, builtins.__import__ = builtins.__import__, _IMPORT  # a test can forbid numpy, which we need
        try:
            getattr(importlib.import_module(f"fa_ci.worker.{patcher}"), function)(module, emulation)
        except Exception:
            emit(WorkerFault(f"fa-ci cannot adapt this version of {after}:\n{traceback.format_exc()}"))
            raise
        finally:
            builtins.__import__ = programs_import

    after_import(after, hook)


def start(emulation: Emulation) -> None:
    large_imports.install()
    after_import("subprocess", children.install)
    if emulation.target:
        escapes.mark_this_process()
        _patch("torch", "compilers.inductor", emulation)  # first, because the others can import Inductor's settings
        _patch("torch", "device.tensors", emulation)
        _patch("torch", "device.extensions", emulation)
        _patch("cutlass.base_dsl.env_manager", "compilers.cute", emulation, "configure")
        _patch("cutlass.base_dsl.dsl", "compilers.cute", emulation, "take_over_kernels")
        _patch("cutlass.cute.runtime", "compilers.cute", emulation, "show_tensors_on_the_gpu")
    _patch("triton", "launches.driver", emulation)
    if emulation.mode == "compile":
        _patch("triton", "compilers.triton.launches", emulation)
        _patch("torch", "skipping.early_stops", emulation)
        _patch("torch", "device.fresh_memory", emulation)
        for library in ("torch", "numpy.testing", "numpy", "triton.testing"):
            _patch(library, "skipping.comparisons", emulation)
    else:
        _patch("triton.runtime.jit", "launches", emulation, "keep_jit_functions")
        _patch("triton", "launches", emulation)
    if emulation.sanitize and emulation.mode == "execute":
        _patch("torch", "sanitizer.torch_calls", emulation)
        _patch("triton", "sanitizer", emulation)


def after_site() -> None:
    """Called once Python has read every `.pth` file, and so knows of every editable install."""
    if hidden := os.environ.get(HIDDEN_VARIABLE):
        checkouts.hide(**json.loads(hidden))


def _keep_the_pytest_plugin() -> None:
    """Put it back if the command has set PYTEST_PLUGINS for itself."""
    named = filter(None, os.environ.get("PYTEST_PLUGINS", "").split(","))
    os.environ["PYTEST_PLUGINS"] = ",".join(dict.fromkeys([PYTEST_PLUGIN, *named]))


endings.install()
if os.environ.get(SUITE_VARIABLE):
    _keep_the_pytest_plugin()
if current := Emulation.current():
    start(current)
elif os.environ.get(SUITE_VARIABLE):
    after_import("triton", lambda _: importlib.import_module("fa_ci.worker.launches.on_a_gpu").install())
if os.environ.get(VENDOR_VARIABLE):
    after_import("torch", lambda torch: vendor.show(torch, *AT_THE_START[VENDOR_VARIABLE].partition(" ")[::2]))
if os.environ.get(GPU_LOGS_VARIABLE):
    after_import("triton", lambda _: importlib.import_module("fa_ci.worker.sanitizer.on_a_gpu").install())
if os.environ.get(TABLES_VARIABLE):
    after_import(
        "triton.testing",
        lambda module: importlib.import_module("fa_ci.worker.reporting.benchmark_tables").install(module),
    )
