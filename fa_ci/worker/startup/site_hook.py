"""Installed as `sitecustomize`: starts the worker in every Python, also one that is none of fa-ci's layers."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys


def _run_the_hidden_sitecustomize() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != here])
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    if sys.hexversion >= 0x030A0000:  # a command may start helpers on any Python
        importlib.import_module("fa_ci.worker.boot").after_site()
    _run_the_hidden_sitecustomize()
