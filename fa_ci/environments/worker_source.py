"""Puts the worker's source where an environment can import it, without the rest of fa-ci's environment."""

import compileall
import py_compile
import shutil
import sys
from pathlib import Path

from fa_ci.errors import InfrastructureError
from fa_ci.resources import PACKAGE
from fa_ci.sources import trees
from fa_ci.store.cache import Cache


def stage(cache: Cache) -> Path:
    """Return a folder for `PYTHONPATH`. It also holds the `sitecustomize` that starts emulation."""
    if sys.platform != "linux":
        raise InfrastructureError("running a package needs Linux, as Triton's wheels do. Use a Linux machine or VM.")
    modules = [
        path
        for part in ("records", "worker")
        for path in sorted((PACKAGE / part).rglob("*"))
        if path.suffix in (".py", ".c", ".h")
    ]
    files = [path.relative_to(PACKAGE) for path in (PACKAGE / "__init__.py", *modules)]

    def build(folder: Path) -> None:
        trees.copy(PACKAGE, files, folder / "fa_ci")
        shutil.copy(PACKAGE / "worker/startup/site_hook.py", folder / "sitecustomize.py")
        # Every process of a run imports it, and may be forbidden to write bytecode.
        compileall.compile_dir(folder, quiet=2, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)

    return cache.ensure("worker", trees.fingerprint(PACKAGE, files), build)
